"""Each private or undocumented name that we use still takes what we give it. See docs/architecture.md."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A function's parameters, or another object's attributes.
USED = {
    "pymc.logprob.abstract:_logprob": "op values",
    "pymc.distributions.distribution:_support_point": "op rv",
    "pymc.logprob.rewriting:cleanup_ir_rewrites_db": "register",
    "pymc.data:MinibatchOp": "make_node",
    "pymc.data:MinibatchIndexRV": "rng_fn",
    "pymc.distributions.multivariate:ZeroSumNormalRV": "rv_op",
    "pymc.model.core:ValueGradFunction.__init__": "costs grad_vars extra_vars_and_values",
    "pymc.sampling.mcmc:assign_step_methods": "model step",
    "pymc.sampling.mcmc:instantiate_steppers": "model steps selected_steps step_kwargs initial_point",
    "pymc.backends.arviz:apply_function_over_dataset": "fn dataset output_var_names coords dims",
    "pymc.step_methods.step_sizes:DualAverageAdaptation": "update current",
    "pytensor.link.basic:Container": "__get__ __set__ value data",
    "pytensor.compile.ops:TypeCastingOp": "perform view_map",
    "pytensor.compile.rewriting:inline_ofg_node": "node",
    "pytensor.link.numba.dispatch.basic:register_funcify_and_cache_key": "op_type",
    "sklearn.utils:_safe_indexing": "X indices axis",
    "sklearn.tree._tree:Tree": "__reduce__ __getstate__ __setstate__ predict",
    "sklearn.ensemble._hist_gradient_boosting.predictor:TreePredictor": "__setstate__",
    "joblib.parallel:LokyBackend": "supports_return_generator",
    "bambi.backend.pymc:PyMCModel._clean_results": "omit_offsets include_response_params",
}


@pytest.mark.parametrize("name", USED)
def test_it_is_as_we_use_it(name):
    found = pkgutil.resolve_name(name)
    offered = inspect.signature(found).parameters if inspect.isfunction(found) else dir(found)
    assert set(USED[name].split()) <= set(offered), f"{name} has changed."
    last = name.removesuffix(".__init__").replace(":", ".").split(".")[-1]
    assert f"`{last}`" in (ROOT / "docs" / "architecture.md").read_text()


def test_every_imported_private_name_is_listed():
    folders = [ROOT / "models", ROOT / "inference", *ROOT.glob("bmc_ppl/_*/")]
    source = "\n".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    imported = {
        f"{module}:{name}"
        for module, names in re.findall(r"^ *from ((?!bmc_ppl|__future__)\w\S*) import (\w.*)", source, re.M)
        for name in names.split(", ")
        if name.startswith("_") or "._" in module
    }
    assert imported and imported <= set(USED)
