import pytest

from pilothouse.ansible.variables import object_variables, snake_case
from tests.support.ansible import Probe, entry

WHOLE = "_ansible_tests_example_com_probe"


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("sizeK8sBuckets", "size_k8s_buckets"),
        ("ThisShouldHaveUnderscores", "_this_should_have_underscores"),
        ("egressIPs", "egress_ips"),
        ("egressIPegress", "egress_ip_egress"),
        ("IPsegress", "_ips_egress"),
        ("URLegressIPEgressHTTP", "url_egress_ip_egress_http"),
        ("_CanYou_Handle_mixedVars", "_can_you_handle_mixed_vars"),
        ("k8s var", "k8s_var"),
        ("888", "888"),
        ("", ""),
        ("app.kubernetes.io/part-of", "app.kubernetes.io/part_of"),
        ("maxJSONSize", "max_json_size"),
        ("useHTTPS", "use_http_s"),
        ("s3Bucket", "s3_bucket"),
        ("ipv4CIDR", "ipv4cidr"),
        ("rev1b2", "rev_1_b2"),
        ("egressIPsEgress", "egress_ips_egress"),
        ("URLsegressIPsEgressHTTPs", "_urls_egress_ips_egress_https"),
        ("LOG_LEVEL", "_log_level"),
        ("SKIP_SETUP", "_sk_ip__setup"),
        ("this_is_SKIP_not_SK_IP", "this_is_sk_ip__not_sk_ip"),
        ("DATABASE_URL", "_database__url"),
        ("HTTP_PROXY", "http__proxy"),
        ("HTTPS_PROXY", "http_s_proxy"),
        ("URL", "__url"),
        ("IPs", "__ips"),
        ("baseHTTPURL", "base_http__url"),
    ],
)
def test_snake_case_is_the_operator_sdks(key, name):
    assert snake_case(key) == name


def test_spec_keys_are_converted_at_every_depth_and_the_object_is_left_whole(project):
    spec = {"dataVolumes": [{"mountPath": "/dataDir"}]}
    probe = Probe.new("blue", "prod", spec=spec)

    assert object_variables(project.entry(entry()), probe) == {
        "data_volumes": [{"mount_path": "/dataDir"}],
        "ansible_operator_meta": {"name": "blue", "namespace": "prod"},
        WHOLE: probe,
        f"{WHOLE}_spec": spec,
    }


def test_snake_case_can_be_turned_off(project):
    read = project.entry(entry("snakeCaseParameters: false"))
    assert object_variables(read, Probe.new("blue", spec={"maxSize": 1}))["maxSize"] == 1


def test_a_missing_spec_is_an_empty_one(project):
    variables = object_variables(project.entry(entry()), Probe.new("blue"))

    assert variables[f"{WHOLE}_spec"] == variables[WHOLE]["spec"] == {}
    assert variables["ansible_operator_meta"] == {"name": "blue", "namespace": ""}


@pytest.mark.parametrize(
    "key", ["ansible_connection", "ansibleHost", "AnsibleHost", "ansible-user"]
)
def test_a_spec_cannot_set_ansibles_own_variables(project, caplog, key):
    read = project.entry(entry("markUnsafe: false"))
    variables = object_variables(read, Probe.new("blue", spec={key: "x"}))

    assert set(variables) == {"ansible_operator_meta", WHOLE, f"{WHOLE}_spec"}
    assert "is Ansible's own" in caplog.text
