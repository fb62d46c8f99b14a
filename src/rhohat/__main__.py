"""`python -m rhohat`."""

from rhohat.cli import main

main()
