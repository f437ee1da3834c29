"""Print `docs/reference.md`: each public name with its arguments and the first line of its docstring."""

import inspect

import memeutils

print("# Reference\n\nAll of these come from `memeutils`. `help()` has examples. Any setting is a keyword.\n")
for name in memeutils.__all__:
    thing, arguments = getattr(memeutils, name), ""
    if inspect.isfunction(thing) or name == "Predictor":
        found = inspect.signature(thing).parameters.values()
        arguments = "({})".format(", ".join("**" * (item.kind is item.VAR_KEYWORD) + item.name for item in found))
    print(f"- `{name}{arguments}`: {inspect.getdoc(thing).splitlines()[0]}")
