"""The script that reads a MATLAB file: `matlab_reader.py FILE LONGEST NAME…`.

It prints as JSON each named variable's shape and, if that is one line of at most LONGEST real numbers, its
values. It has a process of its own because one damaged byte can crash SciPy's reader.
"""

import json
import math
import sys
from pathlib import Path

_NUMERIC = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}
_OCTAVES_OWN = (b"# Created by Octave", b"Octave-1-", b"\x89HDF", b"\x1f\x8b")  # text, binary, HDF5, gzip

if __name__ == "__main__":
    from scipy.io import loadmat, matlab, whosmat

    path, longest, *names = sys.argv[1:]
    with Path(path).open("rb") as file:
        if file.read(32).startswith(_OCTAVES_OWN):
            sys.exit("it is in one of Octave's own formats; save it again with the option -v7")
    if matlab.matfile_version(path, appendmat=False)[0] > 1:
        sys.exit("it is in MATLAB's format 7.3; save it again with the option -v7")
    wanted, found = {name.lower(): name for name in names}, {}
    for name, shape, kind in whosmat(path):
        if name.lower() in wanted:
            is_line = kind in _NUMERIC and 0 < max(shape) == math.prod(shape) <= int(longest)
            line = loadmat(path, variable_names=[name])[name].ravel().tolist() if is_line else None
            found[wanted[name.lower()]] = shape, line
    print(json.dumps(found))
