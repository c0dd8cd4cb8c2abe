import hashlib

import pytest

from azem_core.errors import InvalidError, NotFoundError, RefusedError, VerificationError
from azem_core.npm_ranges import satisfying
from azem_core.sources import Credential
from tests.support.file_server import tarball, zipped
from tests.support.memory import large, never_held_whole


@pytest.mark.parametrize("pack", [zipped, tarball])
def test_an_archive_loses_its_wrapper_and_is_checked(sync, acme, web, pack):
    data = pack({"tool-1.0/f": "1"})
    url, sha256 = web.put("a", data), hashlib.sha256(data).hexdigest()
    source = {"source": "archive", "url": f"{url}?sig=s3cret", "sha256": sha256}
    sync.key(acme.root, source)
    assert web.requests == []
    assert sync.files(acme.root, source) == {"f": "1"}
    web.put("a", pack({"f": "2"}))
    with pytest.raises(VerificationError, match="sha256") as caught:
        sync.files(acme.root, source)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("pack", [zipped, tarball])
def test_an_archive_is_never_held_whole(sync, acme, web, pack):
    data = pack({"f": large()})
    source = {"source": "archive", "url": web.put("a", data)}
    with sync.fetcher(acme.root) as fetcher:
        fetcher.input_key(sync.entry(source))  # It downloads the file.
        with never_held_whole():
            found = fetcher.locate(
                sync.entry(source | {"sha256": hashlib.sha256(data).hexdigest()})
            )

        assert found.tree.read("f", len(data)) == large()


def test_an_unpinned_archive_is_keyed_by_its_bytes_and_downloaded_once(sync, acme, web):
    source = {"source": "archive", "url": web.put("a.zip", zipped({"f": "1"}))}
    with sync.fetcher(acme.root) as fetcher:
        key = fetcher.input_key(sync.entry(source))
        fetcher.locate(sync.entry(source))
    assert len(web.requests) == 1
    assert sync.key(acme.root, source) == key
    web.put("a.zip", zipped({"f": "2"}))
    assert sync.key(acme.root, source) != key


def test_a_missing_archive_or_a_web_page_says_so(sync, acme, web):
    with pytest.raises(NotFoundError, match="404"):
        sync.files(acme.root, {"source": "archive", "url": web.url("a.zip")})
    with pytest.raises(InvalidError, match="not a zip"):
        sync.files(acme.root, {"source": "archive", "url": web.put("a.zip", "<html>")})


@pytest.fixture
def npm(web):
    for version, tag in [
        ("1.0.0", "old"),
        ("1.2.0", "old"),
        ("2.0.0", "latest"),
        ("2.1.0", "next"),
    ]:
        web.publish("@acme/tool", version, {"f": version}, tag)
    return {"source": "npm", "package": "@acme/tool", "registry": web.base}


@pytest.mark.parametrize(
    ("wanted", "version"),
    [(None, "2.0.0"), ("1.0.0", "1.0.0"), ("next", "2.1.0"), ("^1", "1.2.0"), ("2.x", "2.0.0")],
)
def test_npm_takes_a_version_a_tag_or_a_range(sync, acme, npm, wanted, version):
    assert sync.files(acme.root, {**npm, "version": wanted}) == {"f": version}


def test_an_npm_key_follows_the_registry_without_a_tarball(sync, acme, web, npm):
    key = sync.key(acme.root, npm)
    assert sync.key(acme.root, npm) == key
    web.publish("@acme/tool", "3.0.0", {"f": "3"})
    assert sync.key(acme.root, npm) != key
    assert {request.path for request in web.requests} == {"/@acme%2Ftool"}
    with pytest.raises(NotFoundError, match="no version or tag"):
        sync.key(acme.root, {**npm, "version": "^4"})


def test_an_npm_tarball_needs_a_matching_hash_and_an_allowed_host(sync, acme, web, forge, npm):
    dist = web.publish("@acme/tool", "3.0.0", {"f": "3"})
    data = tarball({"package/f": "swapped"})
    web.put("@acme/tool/-/3.0.0.tgz", data)
    with pytest.raises(VerificationError, match="sha512"):
        sync.files(acme.root, npm)
    del dist["integrity"]
    with pytest.raises(VerificationError, match="no hash"):
        sync.files(acme.root, npm)
    dist["shasum"] = hashlib.sha1(data).hexdigest()
    assert sync.files(acme.root, npm) == {"f": "swapped"}
    dist["tarball"] = forge.url("a.tgz")
    with pytest.raises(RefusedError, match="not allowed"):
        sync.files(acme.root, npm, allowed_hosts=(f"127.0.0.1:{web.port}",))


def test_a_private_npm_proxy_stands_in_for_the_registry(sync, acme, web, npm, monkeypatch):
    web.password = "s3cret"
    monkeypatch.setenv("NPM_TOKEN", "s3cret")
    access = {
        "allowed_hosts": (),
        "rewrite": {"https://npm.test": web.base},
        "credentials": (Credential(web.base, "NPM_TOKEN"),),
    }
    assert sync.files(acme.root, {**npm, "registry": "https://npm.test"}, **access) == {
        "f": "2.0.0"
    }


@pytest.mark.parametrize(
    ("wanted", "fitting"),
    [
        ("*", "0.0.1 0.1.0 0.1.5 1.0.0 1.2.0 1.10.0 2.0.0"),
        ("^0.0.1", "0.0.1"),
        ("^0.1.0", "0.1.0 0.1.5"),
        ("^1.2", "1.2.0 1.10.0"),
        ("~1.2.0", "1.2.0"),
        ("v1.x", "1.0.0 1.2.0 1.10.0"),
        (">= 1.2 <2", "1.2.0 1.10.0"),
        (">1", "2.0.0"),
        ("0.1.5 - 1.2", "0.1.5 1.0.0 1.2.0"),
        ("<0.1 || =2.0.0", "0.0.1 2.0.0"),
        ("^2.0.0-rc.0", "2.0.0-rc.1 2.0.0"),
        ("banana", ""),
    ],
)
def test_npm_ranges(wanted, fitting):
    versions = ["2.0.0", "2.0.0-rc.1", "1.10.0", "1.2.0", "1.0.0", "0.1.5", "0.1.0", "0.0.1", "x"]
    assert satisfying(versions, wanted) == fitting.split()


@pytest.mark.parametrize(
    ("spec", "deprecated", "version"),
    [
        ("@1.0.0", "1.0.0", "1.0.0"),
        ("@latest", "2.0.0", "2.0.0"),
        ("@^1", "1.2.0", "1.0.0"),
        ("@^1", "1.0.0 1.2.0", "1.2.0"),
        ("@2.x", "2.0.0", "2.1.0"),
        ("", "2.0.0 2.1.0", "1.2.0"),
    ],
)
def test_npm_avoids_a_deprecated_version_if_it_may(sync, acme, web, npm, spec, deprecated, version):
    for number, fields in web.files["@acme/tool"]["versions"].items():
        fields["deprecated"] = "Use another." if number in deprecated else ""
    assert sync.files(acme.root, {**npm, "package": f"@acme/tool{spec}"}) == {"f": version}
