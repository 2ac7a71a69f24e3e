import ast
import inspect


def parameters_of(subject):
    """NNI replaces the `__init__` of a model space with a wrapper, so a class's is read from its source."""
    if inspect.isclass(subject) and "kwargs" in inspect.signature(subject.__init__).parameters:
        (definition,) = ast.parse(inspect.getsource(subject)).body
        (init,) = (node for node in definition.body if getattr(node, "name", None) == "__init__")
        return [argument.arg for argument in [*init.args.args[1:], *init.args.kwonlyargs]]
    signed = subject.__init__ if inspect.isclass(subject) else subject
    return [name for name in inspect.signature(signed).parameters if name != "self"]
