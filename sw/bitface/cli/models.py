"""The commands about models: train, evaluate, inspect."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bitface.spec.targets import target

from .options import Aligned, BoardName, Json, Shape, Shared, png, report, table, with_shared

app = typer.Typer()


@app.command()
def train(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Each holds <person>/<photo>.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    epochs: Annotated[int | None, Option(min=1, help="24, or 10 to fine-tune.")] = None,
    rate: Annotated[float, Option(min=0.001, max=10, help="A factor on the learning rates.")] = 1,
    network: Annotated[
        str | None, Option(help="A description file, default, compact or binary.")
    ] = None,
    teacher: Annotated[
        list[Path] | None,
        Option(help="An .onnx or .npz file: one for all folders, or one for each."),
    ] = None,
    init: Annotated[
        str | None, Option(help="Fine-tune a model: a file, default, compact or binary.")
    ] = None,
    retrain: Annotated[
        bool, Option("--retrain", help="Run the whole recipe from --init's weights.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint.")] = False,
    licence: Annotated[str | None, Option(help="Terms to record in the model file.")] = None,
    board: BoardName = "icebreaker",
    aligned: Aligned = False,
    seed: Annotated[
        int, Option(min=0, help="For the weights, the order and the augmentation.")
    ] = 0,
) -> None:
    """Train, quantise, compile and calibrate a model that fits the board."""
    from bitface.training import run

    run.train(
        folders,
        output,
        target(board),
        network=network,
        init=init,
        retrain=retrain,
        teachers=teacher or (),
        aligned=aligned,
        resume=resume,
        licence=licence,
        rate=rate,
        seed=seed,
        **({"epochs": epochs} if epochs else {}),
    )


@app.command()
@with_shared
def evaluate(
    shared: Shared,
    folder: Annotated[Path, Argument(metavar="DIR", help="Holds <person>/<photo>.")],
    pairs: Annotated[Path | None, Option(help="A pair list in LFW's format.")] = None,
    enrolled: Annotated[int, Option(min=1, help="People to enrol; at most half of them.")] = 20,
    photos: Annotated[int, Option(min=1, help="Photos to enrol each from.")] = 3,
    plots: Annotated[
        Path, Option(callback=png, help="The picture of the ROC and the open-set curve.")
    ] = Path("evaluation.png"),
) -> None:
    """Measure verification and open-set accuracy; on the golden model unless told otherwise."""
    from bitface.evaluation import Survey, curves

    survey = Survey.of(folder, pairs)
    with shared.open("golden") as board:
        results = survey.measure(board, enrolled, photos)
    report(results.figures() | {"plots": str(plots)}, shared.as_json)
    curves.draw(results, plots)


@app.command()
def inspect(
    name: Annotated[
        str | None, Argument(metavar="[MODEL]", help="A model or a description file.")
    ] = None,
    model: Annotated[str, Option(hidden=True)] = "default",
    board: BoardName = "icebreaker",
    shape: Shape = "small",
    as_json: Json = False,
) -> None:
    """Show a model's layers, bits and cycles, and whether it fits the board."""
    from bitface.compiler.schedule import plan
    from bitface.compiler.shapes import geometry_for
    from bitface.network import description
    from bitface.network.model import Model

    name = name or model
    network = description.load(name) if name.lower().endswith(".toml") else Model.load(name)
    architecture = network.architecture if isinstance(network, Model) else network
    schedule = plan(network, geometry_for(target(board), shape, network))
    layers = schedule.summary()
    needs = [
        {"what": n.what, "needed": n.needed, "available": n.available} for n in schedule.needs()
    ]
    if not as_json:
        for rows in (layers, needs):
            table(rows)
            print()
    record = {
        "board": board,
        "shape": str(schedule.geometry.shape),
        "fits": schedule.fits,
        "bytes": schedule.bytes,
        "streamed_bytes": schedule.stream_bytes,
        "binary_macs": architecture.binary_macs,
        "array_cycles": schedule.cycles,
        "layers": layers,
        "needs": needs,
    }
    report(record, as_json)
