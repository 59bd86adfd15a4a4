"""`python -m abm_jax` is the `abm` command."""

import sys

from abm_jax.cli import main

sys.exit(main())
