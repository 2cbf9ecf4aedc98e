"""Every name that a program may rely on, one to a line. It also runs in a released checkout."""

import dataclasses
import inspect
from importlib import import_module

from django.core.management import get_commands, load_command_class
from django.urls import get_resolver
from drf_spectacular.generators import SchemaGenerator


def surface():
    return sorted({*_exports(), *_flags(), *_routes(get_resolver()), *_api(), *_tasks()})


def _exports():
    for package in map(import_module, ("pilothouse", "pilothouse.testing", "pilothouse.ansible")):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            yield f"export {path}"
            if inspect.isfunction(value):
                yield from _parameters(path, value)
            elif inspect.isclass(value) and value.__module__.startswith("pilothouse"):
                yield from _members(path, value)


def _members(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("pilothouse")]
    yield from (f"export {path} is a {base.__name__}" for base in cls.__mro__[1:-1])
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for name in {*(name for base in ours for name in vars(base)), *(f.name for f in fields)}:
        if name == "__init__" or not name.startswith("_"):
            yield f"export {path}.{name}"
            if inspect.isroutine(member := getattr(cls, name, None)):
                yield from _parameters(f"{path}.{name}", member)


def _parameters(path, function):
    needed = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        by_place = each.kind is not each.KEYWORD_ONLY
        yield f"export {path} takes {each.name}" + f" in place {place}" * by_place
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            needed.append(each.name)
    yield f"export {path} needs only ({', '.join(needed)})"


def _flags():
    for name, app in get_commands().items():
        if app == "dashboard":
            parser = load_command_class(app, name).create_parser("pilothouse", name)
            yield from (f"flag {name} {flag}" for flag in parser._option_string_actions)


def _routes(resolver, prefix="/"):
    for each in resolver.url_patterns:
        route = prefix + str(each.pattern)
        if not hasattr(each, "url_patterns"):
            yield f"route {route}"
        elif route != "/admin/":  # Django's own
            yield from _routes(each, route)


def _api():
    schema = SchemaGenerator().get_schema(public=True)

    def fields(node, path=""):
        if "$ref" in node:
            node = schema["components"]["schemas"][node["$ref"].rpartition("/")[2]]
        for name, child in node.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from fields(child, f"{path}.{name}")
        for child in (*node.get("allOf", ()), *node.get("oneOf", ()), node.get("items")):
            yield from fields(child, path) if child else ()

    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            call = f"api {method.upper()} {path}"
            yield from (f"{call} ?{each['name']}" for each in operation.get("parameters", ()))
            bodies = {"body": operation.get("requestBody", {}), **operation["responses"]}
            for label, body in bodies.items():
                if label == "body" or label.startswith("2"):
                    for content in body.get("content", {}).values():
                        yield from (f"{call} {label}{f}" for f in fields(content["schema"]))


def _tasks():
    from dashboard.celery import app

    app.loader.import_default_modules()
    for name, task in app.tasks.items():
        if name.startswith("pilothouse."):
            yield f"task {name}({', '.join(inspect.signature(task.run).parameters)})"
