"""Archives a target again with its kernels' objects, finding both as CANN's script does.

So it has the same faults. Only the Makefile generator writes `link.txt`. An object's path holds
its source's, and `glob` does not enter hidden folders.
"""

import glob
import subprocess
import sys
from pathlib import Path

target, host_dir = sys.argv[1:]
archive, *rest = Path(f"CMakeFiles/{target}.dir/link.txt").read_text().splitlines()
objects = glob.glob(f"{host_dir}/**/*.o", recursive=True)  # noqa: PTH207
if not objects:
    sys.exit(f"found no kernel objects in {host_dir}")
for command in [" ".join([archive, *objects]), *rest]:
    subprocess.run(command.split(), check=True)
