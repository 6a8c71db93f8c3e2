from support.sdks import on_device_0  # noqa: F401
