"""Works out the edits that mend a finding, says whether they are safe, and applies them.

Inference presumes, which is enough for a warning. A safe fix needs proof, so these modules read
Python's own tree again and trust nothing that inference found.
"""
