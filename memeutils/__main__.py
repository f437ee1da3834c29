"""`python -m memeutils` is the `memeutils` command."""

import sys

from memeutils.app.cli import main

sys.exit(main())
