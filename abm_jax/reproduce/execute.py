"""The script that runs one notebook through papermill: `execute.py NOTEBOOK OUTPUT KERNEL PARAMETERS`.

It has a process of its own, so that a time-out can end it whatever the notebook is doing.
"""

import json
import sys

if __name__ == "__main__":
    import nbformat
    import papermill

    source, output, kernel, parameters = sys.argv[1:]
    notebook = nbformat.read(source, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # or a run cut short would show the outputs of an earlier one
            cell.outputs, cell.execution_count = [], None
    try:
        papermill.execute_notebook(
            notebook,
            output,
            json.loads(parameters),
            kernel_name=kernel,
            language="python",
            progress_bar=False,
        )
    except papermill.PapermillExecutionError as error:
        sys.exit(f"{error}\n{error.ename} in cell [{error.exec_count}]: {' '.join(error.evalue.split())}")
