from snnaudit.cli import main

main()
