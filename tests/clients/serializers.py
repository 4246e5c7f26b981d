"""Confluent's serializers and deserializers, as an application uses them.

    serializers.py produce BOOTSTRAP REGISTRY PREFIX    writes until it is stopped
    serializers.py consume BOOTSTRAP REGISTRY PREFIX    decodes all that the topics hold, and prints it

The topics are PREFIX and then avro, json and protobuf. Each schema refers to another, and keeps gaining fields.
"""

import itertools
import json
import sys
import time

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

RECORDS_PER_VERSION = 10
MOST_VERSIONS = 200
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
Field = descriptor_pb2.FieldDescriptorProto


def order(number, extras):
    return {"number": number, "place": {"city": "Zürich"}, **{extra: "x" for extra in extras}}


def avro(registry, extras):
    place = {"type": "record", "name": "shop.Place", "fields": [{"name": "city", "type": "string"}]}
    registry.register_schema("shop.Place", Schema(json.dumps(place), "AVRO"))
    fields = [{"name": "number", "type": "int"}, {"name": "place", "type": "shop.Place"}]
    fields += [{"name": extra, "type": "string", "default": ""} for extra in extras]
    text = json.dumps({"type": "record", "name": "shop.Order", "fields": fields})
    references = [SchemaReference("shop.Place", "shop.Place", 1)]
    return AvroSerializer(registry, Schema(text, "AVRO", references), conf=BY_TOPIC)


def json_schema(registry, extras):
    place = {"title": "Place", "type": "object", "properties": {"city": {"type": "string"}}}
    registry.register_schema("shop/café:place.json", Schema(json.dumps(place), "JSON"))
    properties = {"number": {"type": "integer"}, "place": {"$ref": "place.json"}}
    properties.update({extra: {"type": "string"} for extra in extras})
    text = json.dumps({"title": "Order", "type": "object", "properties": properties})
    references = [SchemaReference("place.json", "shop/café:place.json", 1)]
    return JSONSerializer(Schema(text, "JSON", references), registry, conf=BY_TOPIC)


def protobuf_class(extras):
    def file(name, message, fields, imports=()):
        proto = descriptor_pb2.FileDescriptorProto(name=name, package="shop", syntax="proto3", dependency=imports)
        declared = proto.message_type.add(name=message)
        for number, field in enumerate(fields, 1):
            declared.field.add(number=number, label=Field.LABEL_OPTIONAL, **field)
        return proto

    fields = [{"name": "number", "type": Field.TYPE_INT32}]
    fields += [{"name": "place", "type": Field.TYPE_MESSAGE, "type_name": ".shop.Place"}]
    fields += [{"name": extra, "type": Field.TYPE_STRING} for extra in extras]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file("shop/place.proto", "Place", [{"name": "city", "type": Field.TYPE_STRING}]))
    pool.Add(file("shop/order.proto", "Order", fields, ["shop/place.proto"]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


def protobuf(registry, extras):
    message = protobuf_class(extras)
    serializer = ProtobufSerializer(message, registry, BY_TOPIC)
    return lambda value, context: serializer(message(**value), context)


def extras_of(version):
    return [f"extra{number}" for number in range(version)]


def produce(bootstrap, registry, prefix):
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True, "linger.ms": 0})
    numbers = itertools.count(1)
    for version in range(MOST_VERSIONS):
        extras = extras_of(version)
        makers = {"avro": avro, "json": json_schema, "protobuf": protobuf}
        serializers = {prefix + name: make(registry, extras) for name, make in makers.items()}
        for number in itertools.islice(numbers, RECORDS_PER_VERSION):
            for topic, serialize in serializers.items():
                context = SerializationContext(topic, MessageField.VALUE)
                producer.produce(topic, serialize(order(number, extras), context))
            producer.flush()
            time.sleep(0.2)


def consume(bootstrap, registry, prefix):
    of_protobuf = ProtobufDeserializer(protobuf_class(extras_of(MOST_VERSIONS)), BY_TOPIC, registry)
    deserializers = {
        prefix + "avro": AvroDeserializer(registry, conf=BY_TOPIC),
        prefix + "json": JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC),
        prefix + "protobuf": lambda value, context: json_format.MessageToDict(of_protobuf(value, context)),
    }
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": prefix + "reader", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, 0, 0) for topic in deserializers])
    decoded = {topic: [] for topic in deserializers}
    unfinished = set(deserializers)
    while unfinished:
        record = consumer.poll()
        if record.error() is None:
            context = SerializationContext(record.topic(), MessageField.VALUE)
            decoded[record.topic()].append(deserializers[record.topic()](record.value(), context))
        elif record.error().code() == KafkaError._PARTITION_EOF:
            unfinished.discard(record.topic())
        else:
            sys.exit(str(record.error()))
    print(json.dumps(decoded))


if __name__ == "__main__":
    command, bootstrap, url, prefix = sys.argv[1:]
    {"produce": produce, "consume": consume}[command](bootstrap, SchemaRegistryClient({"url": url}), prefix)
