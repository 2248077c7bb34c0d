"""Five kinds of slowdown, and the line that the report blames for each."""

BASE = """
    import json, numba, numpy
    DATA, ARRAY = list(range(2000)), numpy.arange(1e6)

    def shared():
        return sum(x * x for x in range(1000))

    def with_helper():
        shared()

    def with_loop():
        shared()
        for _ in range(10): pass

    def with_array():
        shared()
        return ARRAY[:1000].sum()

    def with_library():
        shared()
        return str(DATA[:10])

    @numba.njit("float64(float64[::1])")
    def kernel(x):
        total = 0.0
        for i in range(1000): total += x[i]
        return total

    def with_kernel():
        shared()
        return kernel(ARRAY)
"""
EDITS = {
    "def shared():": "def validate():\n    for x in DATA * 5: abs(x)\ndef shared():",
    "def with_helper():": "def with_helper():\n    validate()",
    "range(10): pass": "range(20000): pass",
    "ARRAY[:1000].sum()": "(ARRAY * 2)[:1000].sum()",
    "str(DATA[:10])": "json.dumps(DATA, indent=1)",
    "range(1000): total": "range(len(x)): total",
}
BLAMED = {
    "helper": "in validate: for x in DATA * 5",
    "loop": "in with_loop: for _ in range(20000)",
    "array": "in with_array: return (ARRAY * 2)",
    "library": "in with_library: return json.dumps",
    "kernel": "in with_kernel: return kernel(ARRAY)",
}


def test_the_first_line_of_cause_is_right(toy):
    toy.write("toy/work.py", BASE)
    benchmarks = "".join(f"def time_{name}(): work.with_{name}()\n" for name in BLAMED)
    again = "def time_helper_again(): work.with_helper()\n"
    toy.write("benchmarks/kinds.py", "from toy import work\n" + benchmarks + again)
    toy.commit()
    for old, new in EDITS.items():
        toy.edit("toy/work.py", old, new)
    toy.commit()

    output = toy.asv("continuous", "HEAD", "-b", "kinds", "--factor", "1.5", status=1)
    causes = {each["name"]: each["cause"] for each in toy.report()["cases"]}
    lines = (toy.folder / "toy/work.py").read_text().splitlines()
    for name, blamed in BLAMED.items():
        first = causes[f"kinds.time_{name}"][0]
        number = next(n for n, line in enumerate(lines, 1) if blamed.partition(": ")[2] in line)
        assert first.startswith(f"toy/work.py:{number} {blamed}"), first
    assert causes["kinds.time_array"][-1].split("→")[1].startswith(" 8.0")
    assert output.count("in validate:") == 1
