from outbox.interfaces.cli import main

main()
