"""What runs within the processes of a trial."""
