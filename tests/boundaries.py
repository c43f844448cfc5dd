"""An import-linter contract: a private folder's files are imported only from within that folder."""

from importlinter import Contract, ContractCheck, output


class FrontDoor(Contract):
    def check(self, graph, verbose):
        faults = [
            f"{importer} imports {module}. Export the name in {folder}'s __init__.pyi."
            for module in sorted(graph.modules)
            if (folder := module.rpartition(".")[0]).rpartition(".")[2].startswith("_")
            for importer in graph.find_modules_that_directly_import(module)
            if not f"{importer}.".startswith(f"{folder}.")
        ]
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault)
