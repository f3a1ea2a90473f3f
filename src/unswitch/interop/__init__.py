"""What unswitch knows of other libraries, one file for each."""
