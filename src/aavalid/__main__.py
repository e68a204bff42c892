from aavalid.cli.app import main

main()
