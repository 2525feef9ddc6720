"""Write copies of the chapters with no solutions, for a class."""

import sys
from pathlib import Path

import nbformat

CHAPTERS = Path(__file__).parents[1] / "notebooks"

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(CHAPTERS.glob("[0-9][0-9]_*.ipynb")):
        notebook = nbformat.read(path, 4)
        notebook.cells = [
            cell
            for cell in notebook.cells
            if "solution" not in cell.metadata.get("tags", [])
        ]
        nbformat.write(notebook, folder / path.name)
    print(f"The chapters, with no solutions, are in {folder}")
