from gradharness.cli import main

main()
