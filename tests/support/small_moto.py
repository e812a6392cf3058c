"""moto's server with a few families of instances. It takes seconds to list all 1,400 types, and their spot prices."""

from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS, InstanceTypeBackend
from moto.server import main

FAMILIES = ("m5.", "c5.", "m6g.", "m6i.", "g4dn.", "inf2.", "mac1.")

if __name__ == "__main__":
    offered = INSTANCE_TYPE_OFFERINGS["availability-zone"]["us-east-1"]
    for listed in (InstanceTypeBackend.instance_types, offered):
        listed[:] = [each for each in listed if each["InstanceType"].startswith(FAMILIES)]
    main()
