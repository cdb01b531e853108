"""What an editor shows beside the findings: hovers and hints."""
