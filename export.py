"""The same as ``cienv export``."""

from cienv_torch.cli.export import main

if __name__ == "__main__":
    raise SystemExit(main())
