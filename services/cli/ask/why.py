"""`joiner why` and `joiner replay`."""

from typing import Annotated

import typer

from services.cli.ask import answers
from services.cli.ask.asking import Session, asking
from services.cli.client import path_of

app = typer.Typer(help="Explain a pod or a node.", no_args_is_help=True)


@app.command()
@asking
def pod(
    session: Session,
    name: Annotated[str, typer.Argument(help="NAME or NAMESPACE/NAME.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", show_default="default")] = None,
) -> None:
    """Why it is pending, where it went, and who evicted it."""
    prefix, _, name = name.rpartition("/")
    if prefix and namespace not in (None, prefix):
        raise typer.BadParameter(f"the name is in {prefix!r}, but --namespace is {namespace!r}")
    session.show(session.client.get(path_of("why", "pods", prefix or namespace or "default", name)), answers.pod)


@app.command()
@asking
def node(session: Session, name: Annotated[str, typer.Argument(help="Of the Node or its NodeClaim.")]) -> None:
    """Why it exists, is this type, is still here, or was removed."""
    session.show(session.client.get(path_of("why", "nodes", name)), answers.node)


@asking
def replay(session: Session, decision: Annotated[str, typer.Argument(help="From `joiner get decisions`.")]) -> None:
    """Run a stored decision again. Exits with 0 only if the result matches."""
    result = session.client.post(path_of("decisions", decision, "replay"))
    session.show(result, answers.replay)
    raise typer.Exit(0 if result["matches"] else 1)
