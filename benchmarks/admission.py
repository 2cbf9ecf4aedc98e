"""One validator under load on its TLS port: at rest, with pages open, and during reconciles."""

import asyncio
import re
import socket
import ssl
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
import orjson

from benchmarks import rounds, runners
from benchmarks.arena import Arena, arena, gadget, in_parallel
from pilothouse.webhook.issuing import self_signed

KOPF = "tuned-event"  # its fastest
CALLERS = 16
SECONDS = 6
POLL = 1  # seconds
BACKLOG = 3000  # objects, enough to keep the workers busy throughout

REVIEW = orjson.dumps(
    {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "kind": {"group": "bench.example.com", "version": "v1", "kind": "Gadget"},
            "resource": {"group": "bench.example.com", "version": "v1", "resource": "gadgets"},
            "operation": "CREATE",
            "name": "gadget-0",
            "namespace": "default",
            "userInfo": {"username": "bench"},
            "object": gadget(0),
        },
    }
)


async def ask(session: aiohttp.ClientSession) -> float:
    began = time.monotonic()
    async with session.post("/validate", data=REVIEW) as response:
        allowed = response.ok and orjson.loads(await response.read())["response"]["allowed"]
    if not allowed:
        raise aiohttp.ClientError("not allowed")
    return time.monotonic() - began


async def load(session: aiohttp.ClientSession, state: str) -> rounds.Figures:
    latencies: list[float] = []
    end = time.monotonic() + SECONDS

    async def caller(_: int) -> None:
        while time.monotonic() < end:
            latencies.append(await ask(session))

    await in_parallel(range(CALLERS), caller)
    cuts = statistics.quantiles(latencies, n=100)
    return {
        f"{state} rate": len(latencies) / SECONDS,
        f"{state} p50": cuts[49] * 1000,
        f"{state} p99": cuts[98] * 1000,
    }


@asynccontextmanager
async def pages_open(field: Arena) -> AsyncIterator[None]:
    """Ten overviews that refresh as a browser's do: a second after each answer."""
    program, folder = runners.installed("pilothouse"), field.folder / "data"
    asking = await asyncio.create_subprocess_exec(
        program, "login-link", "--data-dir", folder, stdout=asyncio.subprocess.PIPE
    )
    link = re.findall(r"http://\S+", (await asking.communicate())[0].decode())[0]
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        form = await (await browser.get(link)).text()
        fields = dict(re.findall(r'name="(csrfmiddlewaretoken)" value="(\w+)', form))
        overview = (await browser.post(link, data=fields, raise_for_status=True)).url

        async def keep_open(number: int) -> None:
            await asyncio.sleep(number / 10)
            headers = {"HX-Request": "true", "HX-Trigger": "page"}
            while True:
                async with browser.get(overview, headers=headers, raise_for_status=True) as page:
                    await page.read()
                await asyncio.sleep(POLL)

        async with asyncio.TaskGroup() as tasks:
            pages = [tasks.create_task(keep_open(number)) for number in range(10)]
            await asyncio.sleep(2)
            yield
            for page in pages:
                page.cancel()


async def measure(name: str, field: Arena) -> rounds.Figures:
    pair = self_signed(["127.0.0.1"])
    (field.folder / "tls.crt").write_bytes(pair.certificate)
    (field.folder / "tls.key").write_bytes(pair.key)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--webhook-listen=127.0.0.1:{port}", f"--cert-dir={field.folder}"
    ours = runners.pilothouse(field, *options, setup="setup_with_validator")
    env = {"STYLE": KOPF, "WEBHOOK_PORT": str(port), "CERT_DIR": str(field.folder)}
    tls = ssl.create_default_context(cadata=pair.certificate.decode())

    with runners.launched(field, runners.kopf(KOPF) if name == "kopf" else ours, env):
        async with aiohttp.ClientSession(
            f"https://127.0.0.1:{port}",
            connector=aiohttp.TCPConnector(ssl=tls),
            headers={"Content-Type": "application/json"},
        ) as session:
            await field.until(lambda: bool(field.converged))
            async with asyncio.timeout(60):
                while True:
                    with suppress(aiohttp.ClientError):
                        await ask(session)
                        break
                    await asyncio.sleep(0.1)
            figures = await load(session, "busy")
            if len(field.converged) == BACKLOG:
                raise SystemExit("The workers ran out of work, so that row does not count.")
            await field.until(lambda: len(field.converged) == BACKLOG)
            await asyncio.sleep(6)
            figures |= await load(session, "at rest")
            if name != "kopf":
                async with pages_open(field):
                    figures |= await load(session, "ten pages")
        if name != "kopf":
            stored = await runners.all_stored(field, "webhooks_app_admission")
            asked = round((figures["busy rate"] + figures["at rest rate"]) * SECONDS)
            if stored < asked:
                raise SystemExit(f"Only {stored} of {asked} admissions were stored.")
    return figures


async def in_an_arena(name: str) -> rounds.Figures:
    async with arena(BACKLOG) as field:
        return await measure(name, field)


def main() -> None:
    options = rounds.options(__doc__).parse_args()
    results = rounds.medians(["Pilothouse", "kopf"], in_an_arena, options.rounds)
    print("| | a second | p50 | p99 |\n|---|--:|--:|--:|")
    for state in ("at rest", "ten pages", "busy"):
        for name, figures in results.items():
            if f"{state} rate" not in figures:
                continue
            rate, p50, p99 = (figures[f"{state} {figure}"] for figure in ("rate", "p50", "p99"))
            print(f"| {name}, {state} | {rate:,.0f} | {p50:.1f} ms | {p99:.1f} ms |")


if __name__ == "__main__":
    main()
