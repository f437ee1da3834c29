"""The executed report notebook as one HTML file that needs no network and runs no script."""

from pathlib import Path

from nbconvert import HTMLExporter

from memeutils.core.files import write_text

PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>memeutils report</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }}
table {{ border: 0; border-collapse: collapse; margin: 1rem 0; font-size: 14px; display: block; overflow-x: auto; }}
th, td {{ border: 0; border-bottom: 1px solid #ddd; padding: 0.3rem 0.7rem; text-align: left !important; }}
pre {{ font: inherit; white-space: pre-wrap; }}
img {{ max-width: 100%; }}
.anchor-link, .prompt {{ display: none; }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def write_report(notebook: Path, path: Path) -> Path:
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    write_text(path, PAGE.format(body=exporter.from_filename(str(notebook))[0]))
    return path
