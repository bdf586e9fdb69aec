"""The same as ``cienv train``."""

from cienv_torch.cli.train import main

if __name__ == "__main__":
    raise SystemExit(main())
