"""moto's server with a few families of instances, as it takes seconds to list all 1,400, and with two gaps filled."""

from moto.ec2 import utils
from moto.ec2.models.fleets import Fleet
from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS, InstanceTypeBackend
from moto.ec2.models.instances import Instance
from moto.server import main

FAMILIES = ("m5.", "c5.", "m6g.", "m6i.", "g4dn.", "inf2.", "mac1.")

_create_fleet = Fleet.__init__


def _create_fleet_with_groups(fleet, *arguments, **named):
    """Without their template's security groups, new instances would have drifted."""
    _create_fleet(fleet, *arguments, **named)
    backend, source = fleet.ec2_backend, fleet.launch_template_configs[0]["LaunchTemplateSpecification"]
    template = backend.get_launch_template_by_name(source["LaunchTemplateName"]).latest_version().data
    ids = [group for each in template.get("NetworkInterfaces", ()) for group in each["Groups"]]
    groups = [backend.get_security_group_from_id(each) for each in ids]
    launched = [each["instance"] for each in fleet.on_demand_instances] + [
        each.instance for each in fleet.spot_requests
    ]
    for instance in launched:
        instance.security_groups = groups


if __name__ == "__main__":
    offered = INSTANCE_TYPE_OFFERINGS["availability-zone"]["us-east-1"]
    for listed in (InstanceTypeBackend.instance_types, offered):
        listed[:] = [each for each in listed if each["InstanceType"].startswith(FAMILIES)]
    Fleet.__init__ = _create_fleet_with_groups
    # Its fleets attach no profile, and an unknown filter fails as soon as there is any instance.
    Instance.profile_arn = ""
    utils.filter_dict_attribute_mapping["iam-instance-profile.arn"] = "profile_arn"
    main()
