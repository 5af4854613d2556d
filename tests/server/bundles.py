"""Other versions of the shipped gate."""

from fieldgate.bundle import SHIPPED, read_bundle, seal, write_bundle


def write_variant(folder, name="darcy", loosened=0):
    """The shipped gate under any name, with a threshold just different enough to tell."""
    bundle = read_bundle(SHIPPED / "darcy")
    old = bundle.manifest.thresholds
    thresholds = old.model_copy(update={"physics": old.physics * (1 + loosened / 1000)})
    manifest = bundle.manifest.model_copy(update={"name": name, "thresholds": thresholds})
    variant = seal(manifest, bundle.files)
    write_bundle(variant, folder)
    return variant.manifest
