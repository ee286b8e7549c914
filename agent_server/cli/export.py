"""`cairn export`."""

from pathlib import Path

from agent_server.export.writing import export_onnx


def run(policy: Path, /, onnx: Path) -> None:
    """Write a complete policy as one ONNX graph, which runs without torch.

    Args:
        policy: A run directory or a policy file.
        onnx: The file to write.
    """
    header = export_onnx(policy, onnx)
    print(f"Wrote version {header.version.number} of {header.subject.agent} to {onnx}.")
