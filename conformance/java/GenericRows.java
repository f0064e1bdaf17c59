import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;

/**
 * Writes and reads rows of any schema with Iceberg's generic records, for what Spark has no SQL for:
 * equality deletes, and types such as time and fixed. A row is a JSON object. Times are in ISO 8601,
 * bytes in hexadecimal and decimals in strings. generic_rows.py loads this class into Spark's JVM.
 */
public class GenericRows {
  private static final ObjectMapper JSON = new ObjectMapper();

  /** One commit of `rows` and of equality deletes for `deleted`, on the columns `key`. */
  public void commit(Table table, String request) throws IOException {
    var given = JSON.readTree(request);
    var format = FileFormat.fromString(given.get("format").asText());
    var delta = table.newRowDelta();
    addRows(table, delta, format, given.get("rows"));
    if (!given.get("deleted").isEmpty()) {
      var key = table.schema().select(JSON.convertValue(given.get("key"), String[].class));
      var spec = given.get("global").asBoolean() ? unpartitionedSpec(table) : table.spec();
      addDeletes(table, delta, format, spec, key, given.get("deleted"));
    }
    delta.commit();
  }

  /** The rows as a JSON array. With a column's name, only those in which it equals the JSON `value`. */
  public String read(Table table, String column, String value) throws IOException {
    var scan = IcebergGenerics.read(table);
    if (column != null) {
      scan.where(Expressions.equal(column, JSON.readValue(value, Object.class)));
    }
    var rows = new ArrayList<Object>();
    try (var records = scan.build()) {
      records.forEach(record -> rows.add(toJson(record)));
    }
    return JSON.writeValueAsString(rows);
  }

  private static void addRows(Table table, RowDelta delta, FileFormat format, JsonNode rows) throws IOException {
    var writers = new GenericFileWriterFactory.Builder(table).dataFileFormat(format).build();
    for (var group : byPartition(table.schema(), table.spec(), rows).entrySet()) {
      var writer = writers.newDataWriter(newFile(table, format), table.spec(), group.getKey());
      try (writer) {
        writer.write(group.getValue());
      }
      delta.addRows(writer.toDataFile());
    }
  }

  private static void addDeletes(
      Table table, RowDelta delta, FileFormat format, PartitionSpec spec, Schema key, JsonNode rows)
      throws IOException {
    var writers =
        new GenericFileWriterFactory.Builder(table)
            .deleteFileFormat(format)
            .equalityDeleteRowSchema(key)
            .equalityFieldIds(leafIds(key))
            .build();
    for (var group : byPartition(table.schema(), spec, rows).entrySet()) {
      var writer = writers.newEqualityDeleteWriter(newFile(table, format), spec, group.getKey());
      try (writer) {
        group.getValue().forEach(row -> writer.write(project(key.asStruct(), row)));
      }
      delta.addDeletes(writer.toDeleteFile());
    }
  }

  private static int[] leafIds(Schema key) {
    var ids = key.idToName().keySet().stream().filter(id -> key.findType(id).isPrimitiveType());
    return ids.mapToInt(Integer::intValue).sorted().toArray();
  }

  private static Record project(Types.StructType struct, Record row) {
    var projected = GenericRecord.create(struct);
    for (var field : struct.fields()) {
      var value = row.getField(field.name());
      projected.setField(
          field.name(), value instanceof Record inner ? project(field.type().asStructType(), inner) : value);
    }
    return projected;
  }

  private static PartitionSpec unpartitionedSpec(Table table) {
    return table.specs().values().stream().filter(PartitionSpec::isUnpartitioned).findAny().orElseThrow();
  }

  private static EncryptedOutputFile newFile(Table table, FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build().newOutputFile();
  }

  private static Map<PartitionKey, List<Record>> byPartition(Schema schema, PartitionSpec spec, JsonNode rows) {
    var groups = new LinkedHashMap<PartitionKey, List<Record>>();
    for (var row : rows) {
      var record = (Record) fromJson(schema.asStruct(), row);
      var partition = new PartitionKey(spec, schema);
      partition.partition(new InternalRecordWrapper(schema.asStruct()).wrap(record));
      groups.computeIfAbsent(partition, unused -> new ArrayList<>()).add(record);
    }
    return groups;
  }

  private static Object fromJson(Type type, JsonNode value) {
    if (value == null || value.isNull()) {
      return null;
    }
    var text = value.asText();
    return switch (type.typeId()) {
      case BOOLEAN -> value.asBoolean();
      case INTEGER -> value.asInt();
      case LONG -> value.asLong();
      case FLOAT -> value.floatValue();
      case DOUBLE -> value.asDouble();
      case STRING -> text;
      case DECIMAL -> new BigDecimal(text);
      case UUID -> UUID.fromString(text);
      case FIXED -> HexFormat.of().parseHex(text);
      case BINARY -> ByteBuffer.wrap(HexFormat.of().parseHex(text));
      case DATE -> LocalDate.parse(text);
      case TIME -> LocalTime.parse(text);
      case TIMESTAMP, TIMESTAMP_NANO -> text.endsWith("Z") ? OffsetDateTime.parse(text) : LocalDateTime.parse(text);
      case LIST -> {
        var elements = new ArrayList<Object>();
        value.forEach(element -> elements.add(fromJson(type.asListType().elementType(), element)));
        yield elements;
      }
      case STRUCT -> {
        var record = GenericRecord.create(type.asStructType());
        for (var field : type.asStructType().fields()) {
          record.setField(field.name(), fromJson(field.type(), value.get(field.name())));
        }
        yield record;
      }
      default -> throw new IllegalArgumentException("no JSON form for " + type);
    };
  }

  private static Object toJson(Object value) {
    if (value instanceof Record record) {
      var fields = new LinkedHashMap<String, Object>();
      record.struct().fields().forEach(field -> fields.put(field.name(), toJson(record.getField(field.name()))));
      return fields;
    } else if (value instanceof List<?> elements) {
      return elements.stream().map(GenericRows::toJson).toList();
    } else if (value instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    } else if (value instanceof ByteBuffer buffer) {
      return toJson(ByteBuffers.toByteArray(buffer));
    } else if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof LocalTime time) {
      return DateTimeFormatter.ISO_LOCAL_TIME.format(time);
    } else if (value instanceof LocalDateTime timestamp) {
      return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(timestamp);
    } else if (value instanceof OffsetDateTime timestamp) {
      return DateTimeFormatter.ISO_OFFSET_DATE_TIME.format(timestamp);
    } else if (value instanceof UUID || value instanceof LocalDate) {
      return value.toString();
    }
    return value;
  }
}
