"""A short way to write many entries of a table."""


def taken_from(source: str, module: str, names: str) -> dict[str, str]:
    """Returns entries that give `module` these names from `source`. `old=new` renames one."""
    prefix = f"{source}." if ":" in source else f"{source}:"
    pairs = (name.partition("=") for name in names.split())
    return {f"{module}.{old}": prefix + (new or old) for old, _, new in pairs}
