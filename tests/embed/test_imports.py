"""Those who do not use the harness do not pay for it."""

LOADED = "sorted(name for name in sys.modules if name.startswith(('gradharness.', 'numpy')))"


def test_the_package_imports_nothing_until_it_is_used(folder):
    printed = folder.run(f'python -c "import sys, gradharness; print({LOADED})"').stdout
    assert printed.strip() == "[]"


def test_another_pytest_run_loads_the_plugin_alone(folder):
    test = f"import sys\ndef test():\n    assert {LOADED} == ['gradharness.pytest_plugin']"
    folder.write("test_other.py", test)
    folder.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert "1 passed" in folder.run("pytest test_other.py").stdout


def test_a_run_needs_neither_msgspec_nor_platformdirs(folder):
    for absent in ("msgspec", "platformdirs"):
        folder.write(f"{absent}.py", "raise ImportError('not installed')")
    folder.env["GRADHARNESS_CACHE"] = str(folder.path / "cache")
    cell = "--backend torch --op exp --impl native --dtype float32 --mode value"
    assert folder.run(f"python -m gradharness run {cell} --out runs").returncode == 0
