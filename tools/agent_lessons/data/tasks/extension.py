def extension(name: str) -> str:
    return name.split(".")[1]


assert extension("a.tar.gz") == "gz"
assert extension("README") == ""
assert extension("x.y.z.md") == "md"  # hidden
assert extension("b.py") == "py"  # hidden
