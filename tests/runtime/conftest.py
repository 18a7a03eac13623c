import sys

import pytest
from deploy_support import Host, free_port, start_s3

FTP_SERVER = """
import sys
from pyftpdlib import authorizers, handlers, servers

users = handlers.FTPHandler.authorizer = authorizers.DummyAuthorizer()
users.add_user("writer", "secret", sys.argv[1], perm="elradfmw")
users.add_user("reader", "secret", sys.argv[1])
server = servers.FTPServer(("127.0.0.1", int(sys.argv[2])), handlers.FTPHandler)
print("ready", flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("host"))
    yield host
    host.stop()


@pytest.fixture(scope="module")
def s3(host):
    """A bucket's URL, for this process and those of `host`."""
    s3fs = pytest.importorskip("s3fs")
    variables, _ = start_s3(host, "127.0.0.1")
    host.env |= variables
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield "s3://faces"
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def ftp(host):
    """An FTP server's URL. The user `reader` cannot write."""
    pytest.importorskip("pyftpdlib")
    (root := host.folder / "ftp").mkdir()
    server = host.start(sys.executable, "-c", FTP_SERVER, root, port := free_port())
    server.until(lambda: "ready" in server.out)
    return f"ftp://writer:secret@127.0.0.1:{port}"


@pytest.fixture
def place(request, tmp_path):
    """A new folder's location, on the "disk", "s3" or "ftp" that the test asks for."""
    if request.param == "disk":
        return str(tmp_path)
    return f"{request.getfixturevalue(request.param)}/{tmp_path.name}"
