from unswitch.cli import main

main()
