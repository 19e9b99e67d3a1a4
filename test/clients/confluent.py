"""Does one step of the scenario with confluent-kafka. See scripts_test.go."""

import json
import sys

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

step = json.load(sys.stdin.buffer)
settings = {"bootstrap.servers": step["address"]}
if "token" in step:
    settings |= {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": step["caFile"],
        "sasl.mechanism": "PLAIN",
        "sasl.username": "tandem",
        "sasl.password": step["token"],
    }


def check(error, _message=None):
    if error:
        raise KafkaException(error)


def send(producer, records):
    # Otherwise the producer may only look the topic up at its next scan, a second later.
    producer.list_topics(step["topic"])
    for record in records:
        producer.produce(step["topic"], record["text"], record["key"], headers=record["headers"], on_delivery=check)
    producer.flush()


def create():
    admin = AdminClient(settings)
    topic = NewTopic(step["topic"], step["partitions"], replication_factor=3)
    admin.create_topics([topic])[step["topic"]].result()


def produce():
    send(Producer(settings | {"compression.type": step["codec"]}), step["records"])


def transact():
    producer = Producer(settings | {"transactional.id": "checkout"})
    producer.init_transactions()
    producer.begin_transaction()
    send(producer, step["aborted"])
    producer.abort_transaction()
    producer.begin_transaction()
    send(producer, step["records"])
    producer.commit_transaction()


def consume():
    # A new group would start at the end.
    consumer = Consumer(settings | {"group.id": step["group"], "auto.offset.reset": "earliest"})
    consumer.subscribe([step["topic"]])
    records = []
    for message in consumer.consume(step["count"]):
        check(message.error())
        headers = {name: value.decode() for name, value in message.headers()}
        records.append({"key": message.key().decode(), "text": message.value().decode(), "headers": headers})
    consumer.close()  # This commits.
    json.dump(records, sys.stdout)


{"create": create, "produce": produce, "transact": transact, "consume": consume}[step["action"]]()
