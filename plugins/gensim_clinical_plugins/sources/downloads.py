"""HTTP connections, and downloads to the cache directory."""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from rich.console import Console
from rich.progress import DownloadColumn, Progress
from urllib3 import PoolManager, ProxyManager, make_headers
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from gensim_clinical import InputError

TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 2**16


def create_pool(url: str, contact: str = "") -> PoolManager:
    """Return a connection pool for `url` that uses the environment's proxy settings."""
    client = f"gensim-clinical/{version('gensim-clinical')}"
    parts = [client, f"({contact})" if contact else "", f"urllib3/{version('urllib3')}"]
    headers, url_parts = {"User-Agent": " ".join(filter(None, parts))}, urlsplit(url)
    if not (proxy := getproxies().get(url_parts.scheme)) or proxy_bypass(url_parts.netloc):
        return PoolManager(headers=headers)
    proxy_url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    proxy_headers = make_headers(proxy_basic_auth=unquote(proxy_url.auth or ""))
    return ProxyManager(proxy_url.url, headers=headers, proxy_headers=proxy_headers)


def download_file(url: str, path: Path) -> None:
    """Download `url` with a progress bar on stderr. `path` is created only on success."""
    columns = *Progress.get_default_columns(), DownloadColumn()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_pool(url) as pool, TemporaryDirectory(dir=path.parent) as directory:
            response = pool.request("GET", url, preload_content=False, timeout=TIMEOUT_SECONDS)
            if response.status != 200:
                raise HTTPError(f"HTTP {response.status} {response.reason}")
            staged_path = Path(directory, path.name)
            with (
                staged_path.open("wb") as file,
                Progress(*columns, console=Console(stderr=True)) as progress,
            ):
                task = progress.add_task(path.name, total=response.length_remaining)
                for block in response.stream(_BLOCK_BYTES, decode_content=False):
                    progress.advance(task, file.write(block))
            staged_path.replace(path)
    except (HTTPError, OSError) as error:
        raise InputError(
            f"cannot download {url} ({getattr(error, 'reason', error)}): "
            f"copy the file to {path}, or pass its path as location"
        ) from None
