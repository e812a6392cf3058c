"""Bad credentials for the stores are named, and never shown."""

import pytest
from typer.testing import CliRunner

from services.cli.main import app
from shared.runtime.bus import connect_options
from shared.runtime.settings import BusAccess, StartupError


def test_several_servers_may_be_given_in_any_form():
    options = connect_options("tcp://[fd00::1]:4222, tls://b:4222", "api", BusAccess())
    assert options["servers"] == ["nats://[fd00::1]:4222", "tls://b:4222"]


@pytest.mark.parametrize("setting", ["nats_ca_file", "nats_password_file", "nats_user"])
def test_an_unusable_setting_is_named(setting, tmp_path):
    (path := tmp_path / "file").write_bytes(b"\xff")
    with pytest.raises(StartupError, match=setting.upper()):
        connect_options("nats://a", "api", BusAccess(**{setting: str(path)}))


def test_migrate_can_be_repeated_and_stops_at_a_wrong_password(database_url):
    for _ in range(2):
        assert CliRunner().invoke(app, ["migrate"], env={"DATABASE_URL": database_url}).exit_code == 0
    result = CliRunner().invoke(app, ["migrate"], env={"DATABASE_URL": database_url.replace("@", "wrong@")})
    assert result.exit_code == 1
    assert "password authentication failed" in result.output
    assert "wrong" not in result.output
