"""The report as one HTML file that needs no network and runs no script, and the pieces that it is made of."""

import base64
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from memeutils.core.outputs import write_output
from memeutils.viz.style import light_copy, save

PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>memeutils report</title>
<style>
body {{ font: 16px/1.45 system-ui, sans-serif; color: #222; max-width: 60rem; margin: 1rem auto; padding: 0 1rem; }}
h1 {{ font-size: 1.5rem; margin: 0; }}
p {{ margin: 0.6rem 0; }}
p, li, small {{ overflow-wrap: anywhere; }}
figure {{ margin: 1rem 0; }}
figcaption, small {{ font-size: 14px; color: #555; }}
summary {{ cursor: pointer; color: #0b5394; }}
table {{ border: 0; border-collapse: collapse; font-size: 14px; }}
th, td {{ border: 0; border-bottom: 1px solid #ddd; padding: 0.3rem 0.6rem; text-align: left !important; }}
.wide {{ overflow-x: auto; }}
.wide td {{ white-space: nowrap; }}
.wide tr > :first-child {{ position: sticky; left: 0; background: white; min-width: 8rem; }}
.claims {{ width: 100%; line-height: 1.15; }}
.claims th, .claims td {{ padding: 0.1rem 0.3rem; }}
.claims th {{ background: #f1f1f1; }}
.claims tr > :nth-child(2) {{ width: 27%; }}
.claims svg {{ display: block; font-size: 12px; font-weight: normal; }}
.gain, .verdict {{ white-space: nowrap; }}
.verdict {{ font-weight: bold; }}
@media (max-width: 44rem) {{
  body {{ font-size: 14px; line-height: 1.35; margin-top: 0.5rem; padding: 0 0.6rem; }}
  h1 {{ font-size: 1.15rem; }}
  .claims, figcaption {{ font-size: 12px; }}
  .gain {{ display: none; }}
}}
img {{ max-width: 100%; cursor: zoom-in; }}
.close, .anchor-link, .prompt {{ display: none; }}
.picture:target {{ position: fixed; inset: 0; overflow: auto; background: white; padding-top: 3rem; z-index: 1; }}
.picture:target img {{ max-width: none; cursor: auto; }}
.picture:target .close {{ display: block; position: fixed; top: 0; left: 0; padding: 0.7rem; background: white; }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def text(words: str, tag: str = "p") -> str:
    """An element whose words stay plain text: they are escaped, and MathJax leaves them alone."""
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{escape(words)}</{tag}>'


def captioned(html: str, caption: str, name: str = "") -> str:
    named = f' id="{escape(name)}"' if name else ""
    return f"<figure{named}>{text(caption, 'figcaption')}{html}</figure>"


def table(frame: pd.DataFrame, caption: str) -> str:
    return captioned(f'<div class="wide">{frame.to_html()}</div>', caption)


def picture(figure: Figure, path: Path, caption: str) -> str:
    """Save a figure, and embed it so that a click opens it at full size."""
    save(figure, path)
    data, name = light_copy(path), escape(path.stem)
    source = f"data:image/{'png' if data[1:4] == b'PNG' else 'jpeg'};base64,{base64.b64encode(data).decode()}"
    image = f'<a href="#{name}-full"><img src="{source}" alt="{escape(caption)}"></a>'
    close = f'<a class="close" href="#{name}" hidden>Back to the report</a>'
    return captioned(f'<div class="picture" id="{name}-full">{close}{image}</div>', caption, path.stem)


def folded(title: str, *parts: str) -> str:
    return f"<details>{text(title, 'summary')}{''.join(parts)}</details>"


def write_report(notebook: Path, path: Path) -> Path:
    """Write the executed notebook as a page, without its code and its exercises."""
    import nbformat
    from nbconvert import HTMLExporter

    executed = nbformat.read(notebook, as_version=4)
    executed.cells = [cell for cell in executed.cells if "exercises" not in cell.metadata.get("tags", [])]
    for cell in executed.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    write_output(path, PAGE.format(body=exporter.from_notebook_node(executed)[0]))
    return path
