"""Calls a server with other people's clients, and prints what they understood, as JSON.

It runs in the clients' own environment. Arguments: the port, a .npy of fields and the key.
"""

import asyncio
import json
import sys

import kserve
import numpy as np
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from kserve.protocol.infer_type import RequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ADDRESS, FIELDS = f"127.0.0.1:{sys.argv[1]}", np.load(sys.argv[2])
POINTS, VALUES = np.array([[0.1], [0.2], [50]], np.float32), np.array([99.0, -99.0, 0.0])


def key():
    """A new dict each time, as the clients add their own headers to it."""
    return {"Authorization": f"Bearer {sys.argv[3]}"}


def plain(array):
    items = [each.decode() if isinstance(each, bytes) else each for each in array.tolist()]
    return [None if each != each else each for each in items]


def triton_inputs(binary=True, **arrays):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in arrays.items()
    ]


def triton_outputs(result):
    names = [output["name"] for output in result.get_response()["outputs"]]
    return {name: plain(result.as_numpy(name)) for name in names}


def with_triton():
    client = triton.InferenceServerClient(ADDRESS)

    def infer(model, inputs, **options):
        return triton_outputs(client.infer(model, inputs, headers=key(), **options))

    def refusal(*arguments):
        try:
            infer(*arguments)
        except InferenceServerException as error:
            return [error.status(), error.message()]

    metadata = client.get_model_metadata("darcy", headers=key())
    version, field = metadata["versions"][0], triton_inputs(field=FIELDS)
    as_json = [triton.InferRequestedOutput(each["name"], False) for each in metadata["outputs"]]
    mixed = [triton.InferRequestedOutput("entropy"), triton.InferRequestedOutput("label", False)]
    packed = {
        name: {"request_compression_algorithm": name, "response_compression_algorithm": name}
        for name in ("gzip", "deflate")
    }
    return {
        "probes": [
            client.is_server_live(),
            client.is_server_ready(),
            client.is_model_ready("darcy", version, key()),
            not client.is_model_ready("absent", headers=key()),
        ],
        "server": client.get_server_metadata(key()),
        "metadata": metadata,
        "epinn metadata": client.get_model_metadata("poisson-1d", headers=key()),
        "classify": {
            "binary": infer("darcy", field, model_version=version),
            "json": infer("darcy", triton_inputs(False, field=FIELDS), outputs=as_json),
            "float64": infer("darcy", triton_inputs(field=FIELDS.astype(float))),
            "future": triton_outputs(
                client.async_infer("darcy", field, headers=key()).get_result()
            ),
            **{name: infer("darcy", field, **options) for name, options in packed.items()},
        },
        "mixed": infer("darcy", field, outputs=mixed, parameters={"source": "triton"}),
        "predict": infer("poisson-1d", triton_inputs(points=POINTS)),
        "check": infer("poisson-1d", triton_inputs(points=POINTS, values=VALUES)),
        "refusal": refusal("darcy", triton_inputs(field=FIELDS[:, :5])),
    }


async def with_triton_aio():
    async with triton_aio.InferenceServerClient(ADDRESS) as client:

        async def infer(model, inputs, **options):
            return triton_outputs(await client.infer(model, inputs, headers=key(), **options))

        gzip = {"request_compression_algorithm": "gzip", "response_compression_algorithm": "gzip"}
        return {
            "probes": [await client.is_server_live(), await client.is_server_ready()],
            "classify": {
                "binary": await infer("darcy", triton_inputs(field=FIELDS)),
                "json": await infer("darcy", triton_inputs(False, field=FIELDS)),
                "gzip": await infer("darcy", triton_inputs(field=FIELDS), **gzip),
            },
            "predict": await infer("poisson-1d", triton_inputs(points=POINTS)),
        }


async def with_kserve():
    url = f"http://{ADDRESS}"
    async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")) as client:

        async def infer(model, name, array, binary, **options):
            tensor = kserve.InferInput(name, list(array.shape), "FP32")
            tensor.set_data_from_numpy(array, binary)
            request = kserve.InferRequest(model, [tensor], request_id="frame-1", **options)
            response = await client.infer(url, request, model, key())
            assert (response.id, response.model_name) == ("frame-1", model)
            return {output.name: plain(output.as_numpy()) for output in response.outputs}

        names = ("decision", "label", "physics_score", "entropy", "detail")
        binary = [RequestedOutput(name, {"binary_data": True}) for name in names]
        return {
            "probes": [
                await client.is_server_live(url),
                await client.is_server_ready(url),
                await client.is_model_ready(url, "darcy", key()),
            ],
            "classify": {
                "json": await infer("darcy", "field", FIELDS, False),
                "binary": await infer("darcy", "field", FIELDS, True, request_outputs=binary),
            },
            "predict": await infer("poisson-1d", "points", POINTS, False),
        }


results = {
    "tritonclient": with_triton(),
    "tritonclient.aio": asyncio.run(with_triton_aio()),
    "kserve": asyncio.run(with_kserve()),
}
print(json.dumps(results))
