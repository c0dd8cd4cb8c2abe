"""What `connect` and a refresh make of TUF metadata that our own mirror does not write."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import DelegatedRole, Delegations, MetaFile, SuccinctRoles, TargetFile

from azem_agent.home.paths import Home
from azem_agent.origins.mirror import update
from azem_agent.origins.mirror.connect import connect
from azem_agent.origins.mirror.origin import MirrorOrigin
from azem_agent.origins.mirror.state import load_connection, load_unfinished
from azem_agent.origins.policy import load_policy
from azem_core import protocol
from azem_core.errors import AzemError
from tests.support.agent import Agent
from tests.support.keyed_publication import ROLES, KeyedPublication

ONLINE = ROLES[1:]
YESTERDAY = datetime.now(UTC) - timedelta(days=1)
FIRST_ROOT = f"{protocol.METADATA_PATH}/1.root.json"


class Follower:
    """A home and its mirror. Each step checks the outcome, and the bytes of every trusted role."""

    def __init__(self, folder, mirror):
        self.home, self.mirror = Home(folder), mirror

    def roles(self):
        held = load_connection(self.home)
        unfinished = load_unfinished(self.home, self.mirror.fingerprint)
        roles = held.state.newest_roles() if held else unfinished
        return {role: text.encode() for role, text in roles.items()}

    def refresh(self, taken=()):
        if held := load_connection(self.home):
            with closing(MirrorOrigin(self.home, held)) as origin:
                origin.refresh()
        else:
            connect(self.home, self.mirror.url, "", None, False, set(taken))

    def accepts(self):
        self.refresh()
        assert self.roles() == self.mirror.newest
        assert not load_connection(self.home).state.newer_roles

    def refuses(self, cause, kept):
        """`kept` names the mirror's roles that are trusted afterwards. The others are as before."""
        roles, publication = self.roles(), self._publication()
        with pytest.raises(AzemError, match=cause):
            self.refresh()
        assert self.roles() == roles | {role: self.mirror.newest[role] for role in kept}
        assert self._publication() == publication

    def _publication(self):
        held = load_connection(self.home)
        return held and (held.state.trusted, held.targets, load_policy(self.home))


def before(role):
    return ROLES[: ROLES.index(role)]


@pytest.fixture(scope="module")
def server():
    with KeyedPublication() as publication:
        yield publication


@pytest.fixture
def mirror(server):
    server.policy, server.catalogs, server.override = protocol.Policy(), {}, None
    server.start_afresh()
    return server


@pytest.fixture
def unconnected(tmp_path, mirror):
    return Follower(tmp_path, mirror)


@pytest.fixture
def home(unconnected):
    unconnected.accepts()
    return unconnected


# Each root after the first, whose key is R, as "keys/threshold/signers".
@pytest.mark.parametrize(
    ("chain", "last_is_valid"),
    [
        ("a/1/Ra b/1/ab b/1/b", True),
        ("a/1/zaR", True),
        ("abc/2/Rab abc/2/bc abc/2/ac", True),
        ("abc/2/Rab bcd/2/bc", True),
        ("abc/2/Rab bcd/2/abd", True),
        ("ab/2/Rab cd/2/abcd", True),
        ("Ra/1/R Ra/2/Ra Ra/1/Ra Ra/1/a", True),
        ("a/1/az", False),
        ("a/1/Rz", False),
        ("Ra/2/R", False),
        ("Ra/2/Ra Ra/1/a", False),
        ("abc/2/Rab bcd/2/ab", False),
        ("abc/2/Rab bcd/2/cd", False),
        ("a/1/Ra R/1/R", False),
        ("T/1/TSG", False),
    ],
)
def test_a_root_needs_the_threshold_of_the_last_one_and_its_own(
    unconnected, mirror, chain, last_is_valid
):
    for link in chain.split():
        earlier, (keys, threshold, signers) = mirror.newest["root"], link.split("/")
        mirror.assign("root", keys, int(threshold)).publish_root(signers)
    if last_is_valid:
        unconnected.accepts()
        return
    mirror.newest["root"] = earlier
    unconnected.refuses("root was signed by", ["root"] if " " in chain else [])


@pytest.mark.parametrize("role", ONLINE)
@pytest.mark.slow
def test_a_role_needs_its_threshold_of_its_own_keys(unconnected, mirror, role):
    mirror.assign(role, "abc", 2).publish_root()
    for too_few in ("c", "azRTSG"):
        mirror.signers[role] = too_few
        mirror.publish()
        unconnected.refuses(f"{role} was signed by 1/2", before(role))
    for enough in ("ab", "zca"):
        mirror.signers[role] = enough
        mirror.publish()
        unconnected.accepts()


def test_a_threshold_above_the_number_of_keys_is_never_met(unconnected, mirror):
    mirror.assign("targets", "ab", 3).publish_root().publish()
    unconnected.refuses("signed by 2/3", before("targets"))


def test_a_key_that_a_role_lists_twice_does_not_count_twice(home, mirror):
    twice = {"timestamp": mirror.assign("timestamp", "a", 2).root.roles["timestamp"]}
    twice["timestamp"].keyids *= 2
    mirror.assign("timestamp", "a", 2).publish_root(roles=lambda roles: roles | twice).publish()
    home.refuses("tampered", [])


@pytest.mark.parametrize("threshold", [1, 2])
def test_a_repeated_signature_is_refused(unconnected, mirror, threshold):
    mirror.hashes = []
    mirror.assign("targets", "ab", threshold).publish_root()
    mirror.signers["targets"] = "a"
    mirror.publish().rewrite("targets", lambda file: file["signatures"].extend(file["signatures"]))
    unconnected.refuses("Multiple signatures", before("targets"))


def test_a_bad_signature_counts_for_nothing_and_spoils_nothing(home, mirror):
    def spoil(*values):
        file = json.loads(mirror.newest["timestamp"])
        for signature, value in zip(file["signatures"], values, strict=False):
            signature["sig"] = value
        mirror.serve("timestamp", json.dumps(file).encode())

    mirror.assign("timestamp", "abcd").publish_root().publish()
    spoil("", "00" * 64, ["no text"])
    home.accepts()
    mirror.publish()
    spoil("", "00" * 64, ["no text"], "not hex")
    home.refuses("signed by 0/1", [])


@pytest.mark.parametrize(
    "generate",
    [CryptoSigner.generate_ed25519, CryptoSigner.generate_ecdsa, CryptoSigner.generate_rsa],
)
@pytest.mark.slow
def test_each_key_type_of_the_specification_is_verified(unconnected, mirror, generate):
    mirror.keys["k"] = generate(size=2048) if "rsa" in generate.__name__ else generate()
    mirror.assign("root", "k").publish_root("Rk")
    unconnected.accepts()
    mirror.publish_root().publish()
    mirror.rewrite("root", lambda file: file["signed"].update(expires="2999-01-01T00:00:00Z"))
    unconnected.refuses("root was signed by 0/1", [])


def test_unknown_fields_are_kept_and_are_covered_by_the_signature(home, mirror):
    extra = {"unrecognized_fields": {"x-note": {"list": [1, "é", None]}}}
    mirror.keys["k"] = CryptoSigner.generate_ed25519()
    mirror.keys["k"].public_key.unrecognized_fields["keyid_hash_algorithms"] = ["crc32"]
    mirror.assign("targets", "k").root.roles["targets"].unrecognized_fields["x-owner"] = "ops"
    mirror.publish_root(**extra).publish(**dict.fromkeys(ONLINE, extra))
    home.accepts()
    mirror.publish().rewrite("timestamp", lambda file: file["signed"].update(added=1))
    home.refuses("signed by 0/1", [])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file["signed"].pop("expires"),
        lambda file: file["signed"].update(spec_version="2.0.0"),
        lambda file: file["signed"].update(version=1.5),
        lambda file: file["signed"].update(consistent_snapshot=False),
        lambda file: file["signatures"].clear(),
    ],
    ids=["incomplete", "later specification", "fraction", "altered", "unsigned"],
)
def test_a_bad_first_root_leaves_nothing(unconnected, mirror, spoil):
    mirror.rewrite("root", spoil)
    unconnected.refuses(r"tampered with or damaged: \w", [])
    assert not unconnected.home.agent.exists()


def test_a_role_cannot_stand_in_for_another_that_has_its_key(home, mirror):
    mirror.assign("snapshot", "ST").publish_root()
    mirror.publish(snapshot={"meta": {"snapshot.json": MetaFile(2)}})
    mirror.serve("timestamp", mirror.newest["snapshot"])
    home.refuses("Expected 'timestamp'", ["root"])


@pytest.mark.parametrize("role", ["root", "snapshot", "targets"])
def test_another_version_than_was_named_is_damage_and_no_replay(home, mirror, role):
    mirror.publish_root(**{"version": 7} if role == "root" else {})
    mirror.publish(**{role: {"version": 7}})
    home.refuses("tampered with or damaged: Expected .*7", before(role))


@pytest.mark.parametrize("role", ONLINE)
def test_an_expired_role_is_refused_until_it_is_renewed(home, mirror, role):
    mirror.publish_root().publish(**{role: {"expires": YESTERDAY}})
    home.refuses("serves expired metadata", before(role))
    mirror.publish()
    home.accepts()


def test_expired_roles_lead_to_their_successors_and_still_bar_a_replay(home, mirror, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=400)

    mirror.publish({"timestamp": 5})
    home.accepts()
    monkeypatch.setattr(update, "datetime", Later)
    monkeypatch.setattr("azem_agent.origins.mirror.trust.datetime", Later)
    monkeypatch.setattr(
        "tuf.api.metadata.Signed.is_expired", lambda role, _: role.expires < Later.now(UTC)
    )
    home.refuses("keys renew", [])
    lasting = {"expires": Later.now(UTC) + timedelta(days=1)}
    mirror.publish_root().publish_root(**lasting)
    mirror.publish({"timestamp": 4}, **dict.fromkeys(ONLINE, lasting))
    home.refuses("replayed", ["root"])
    mirror.publish({"timestamp": 6}, **dict.fromkeys(ONLINE, lasting))
    home.accepts()


def test_a_missing_timestamp_changes_nothing(home, mirror):
    mirror.serve("timestamp", None)
    home.refuses("does not have", [])


@pytest.mark.parametrize("role", ["snapshot", "targets"])
@pytest.mark.slow
def test_a_role_must_have_the_length_and_hashes_that_name_it(home, mirror, role):
    mirror.hashes = ["sha256", "sha512"]
    for change, cause in [
        (lambda data: data + b" ", "exceeding"),
        (lambda data: data[:-1], "length"),
        (lambda data: data.replace(b'"sig":"', b'"Sig":"'), "hash"),
    ]:
        mirror.publish().serve(role, change(mirror.newest[role]))
        home.refuses(f"tampered.*{cause}", before(role))
    mirror.publish()
    home.accepts()


@pytest.mark.parametrize("hashes", [[], ["sha256"]], ids=["unpinned", "pinned"])
@pytest.mark.slow
def test_no_role_goes_back(unconnected, mirror, hashes):
    mirror.hashes, held = hashes, dict.fromkeys(ONLINE, 10)
    mirror.publish(held)
    unconnected.accepts()
    for role in ONLINE:
        mirror.publish(dict.fromkeys(ONLINE, 11) | {role: 9})
        unconnected.refuses("replayed", ["timestamp"] if role == "targets" else [])


def test_a_timestamp_of_the_held_version_is_ignored(home, mirror):
    held = home.roles()
    mirror.set_policy(exclusive=True).publish({"timestamp": 1})
    home.refresh()
    assert home.roles() == held
    assert not load_policy(home.home).exclusive_to


def test_a_snapshot_cannot_drop_a_role_until_its_key_is_replaced(home, mirror):
    mirror.publish(snapshot={"meta": lambda meta: meta | {"other.json": MetaFile(1)}})
    home.accepts()
    mirror.publish()
    home.refuses("missing info for 'other.json'", ["timestamp"])
    mirror.assign("snapshot", "a").publish_root().publish()
    home.accepts()


@pytest.mark.parametrize("replaced", [["timestamp"], ["snapshot"], ["timestamp", "snapshot"]])
def test_replacing_either_key_undoes_versions_that_ran_ahead(unconnected, mirror, replaced):
    mirror.publish(dict.fromkeys(ONLINE, 10**9))
    unconnected.accepts()
    for role in replaced:
        mirror.assign(role, "a")
    mirror.publish_root().publish().rewrite("timestamp", lambda file: file["signatures"].clear())
    unconnected.refuses("tampered", ["root"])  # The recovery outlasts a refresh that fails.
    mirror.publish()
    unconnected.accepts()


def test_a_new_root_that_retires_neither_key_allows_no_rollback(home, mirror):
    mirror.publish(dict.fromkeys(ONLINE, 10))
    home.accepts()
    mirror.assign("targets", "a").assign("timestamp", "Tb").publish_root().publish()
    home.refuses("replayed", ["root"])


def test_a_root_that_comes_alone_is_verified_where_there_are_no_etags(home, mirror):
    mirror.override = lambda path: (200, {}, mirror.files[path]) if path in mirror.files else None
    mirror.publish_root()
    home.accepts()
    mirror.publish_root(signers="z")
    home.refuses("root was signed by 0/1", [])


def test_after_not_modified_a_root_waits_for_the_next_timestamp(home, mirror):
    held = home.roles()
    mirror.publish_root()
    home.refresh()
    assert home.roles() == held
    mirror.publish()
    home.accepts()


def test_another_view_cannot_take_the_targets_back(home, mirror):
    mirror.publish(dict.fromkeys(ONLINE, 10))
    home.accepts()
    mirror.publish({"timestamp": 10, "snapshot": 10, "targets": 1})
    home.refuses("replayed", ["timestamp"])
    home.refuses("replayed", [])


@pytest.mark.parametrize("timestamp", [1, 2])
def test_the_held_snapshot_does_not_pass_for_another_of_its_version(home, mirror, timestamp):
    mirror.policy = protocol.Policy(exclusive=True)
    mirror.publish({"timestamp": timestamp, "snapshot": 1, "targets": 1})
    snapshot = mirror.newest["snapshot"]
    mirror.serve("snapshot", None)
    home.refuses("does not have", ["timestamp"])
    mirror.serve("snapshot", snapshot)
    home.accepts()
    assert load_policy(home.home).exclusive_to


def test_files_without_a_version_or_hash_in_their_names_are_found(home, mirror):
    mirror.root.consistent_snapshot = False
    mirror.files, mirror.catalogs = {}, {"acme": {}}
    mirror.publish_root().set_policy(exclusive=True)
    home.accepts()
    assert load_connection(home.home).targets.keys() == {"policy.json", "catalogs/acme.json"}
    assert load_policy(home.home).exclusive_to


def delegating(**names):
    return Delegations({}, {"other": DelegatedRole("other", [], 1, False, **names)})


def test_a_delegation_that_could_hide_a_catalog_or_the_policy_is_refused(home, mirror):
    mirror.set_policy(exclusive=True)
    home.accepts()
    for delegations in [
        delegating(paths=["docs/*", "catalogs/*"]),
        delegating(paths=["polic?.json"]),
        delegating(paths=["*/*"]),
        delegating(path_hash_prefixes=["0"]),
        Delegations({}, succinct_roles=SuccinctRoles([], 1, 4, "bin")),
    ]:
        mirror.publish(targets={"targets": {}, "delegations": delegations})
        home.refuses("delegates its catalogs or its policy", ONLINE)


def test_a_delegation_of_other_files_is_passed_over(unconnected, mirror):
    mirror.publish(targets={"delegations": delegating(paths=["docs/*", "*.md"])})
    unconnected.accepts()


def test_a_target_cannot_choose_where_it_is_asked_for(home, mirror):
    for name, hashes in [
        ("catalogs/../../api/x.json", {"sha256": "0" * 64}),
        ("catalogs/a\0.json", {"sha256": "0" * 64}),
        ("policy.json", {"sha256": "../\n"}),
        ("policy.json", {"sha512": "0" * 128}),
    ]:
        mirror.publish(targets={"targets": {name: TargetFile(2, hashes, name)}}).requests.clear()
        home.refuses("tampered", ONLINE)
        assert all(protocol.METADATA_PATH in request.path for request in mirror.requests)


def test_a_bad_signature_is_named_though_the_first_root_is_gone(home, mirror):
    del mirror.files[FIRST_ROOT]
    mirror.signers["timestamp"] = "z"
    mirror.publish()
    home.refuses("tampered", [])


@pytest.mark.parametrize("absent", [404, 403])
def test_a_copy_from_before_a_rotation_is_called_old(home, mirror, absent):
    earlier = dict(mirror.files)
    mirror.assign("timestamp", "a").publish_root().publish()
    home.accepts()
    mirror.files = earlier
    mirror.override = lambda path: None if path in earlier else (absent, {}, b"")
    home.refuses("lacks root 2.*export again", [])


@pytest.fixture
def retired(unconnected, mirror):
    """A first connection fails after a new root. Then the files of the retired key come back."""
    earlier = dict(mirror.files)
    mirror.assign("timestamp", "a").publish_root().publish().serve("snapshot", None)
    unconnected.refuses("does not have", before("snapshot"))
    mirror.files, later = earlier, mirror.files
    return later


def test_a_first_connection_that_failed_still_retires_a_key(unconnected, mirror, retired):
    unconnected.refuses("lacks root 2", [])
    mirror.files = retired
    mirror.publish()
    unconnected.accepts()
    assert not load_unfinished(unconnected.home, mirror.fingerprint)


@pytest.mark.usefixtures("retired")
def test_disconnect_forgets_a_first_connection_that_failed(unconnected, mirror):
    Agent(unconnected.home.root).cli("disconnect")
    unconnected.refresh()
    assert json.loads(unconnected.roles()["root"])["signed"]["version"] == 1


@pytest.mark.usefixtures("retired")
def test_a_first_connection_that_failed_pins_no_mirror_and_stops_no_enrolment(
    unconnected, tmp_path, monkeypatch
):
    with KeyedPublication() as other:
        other.files[FIRST_ROOT] += b"\n"
        fingerprint = protocol.root_fingerprint(other.files[FIRST_ROOT])
        managed = tmp_path / "managed.toml"
        managed.write_text(f'format = 1\nurl = "{other.url}"\nroot_sha256 = "{fingerprint}"\n')
        monkeypatch.setenv("AZEM_MANAGED_FILE", str(managed))
        Agent(unconnected.home.root).cli("discover")
    assert load_connection(unconnected.home).state.fingerprint == fingerprint


def test_a_first_connection_that_clashes_keeps_its_roles(unconnected, mirror):
    mirror.catalogs = {"acme": {}}
    mirror.publish_root().publish()
    with pytest.raises(AzemError, match="and so does this home"):
        unconnected.refresh(taken={"acme"})
    assert unconnected.roles() == mirror.newest
    assert load_connection(unconnected.home) is None
