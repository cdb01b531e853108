"""Works out the edits that mend a finding, and whether they are sure to be safe.

Inference presumes, which is enough for a warning. A safe fix needs proof, so these modules read
Python's own tree again and trust nothing that inference found.
"""
