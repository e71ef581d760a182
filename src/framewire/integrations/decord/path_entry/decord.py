"""What a spawned worker finds for `import decord`. It gives up its place in `sys.modules`."""

from framewire.integrations.decord import install

install()
