"""`python -m memeutils` is the `memeutils` command."""

import sys

from memeutils.cli import main

sys.exit(main())
