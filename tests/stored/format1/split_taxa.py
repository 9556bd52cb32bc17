import pyarrow as pa


def split(sample):
    taxa = [{"id": sample["id"], "name": name} for name in sample.get("taxa", [])]
    return {"samples": [{"id": sample["id"], "ph": sample.get("ph")}], "taxa": taxa}


TABLE_TRANSFORMS = {"samples": split}
OUTPUT_SCHEMAS = {"samples": pa.schema({"id": pa.int64(), "ph": pa.decimal128(4, 2)})}
