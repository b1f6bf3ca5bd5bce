from evalstack.cli import main

main()
