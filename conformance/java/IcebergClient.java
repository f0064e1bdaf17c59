import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.BaseTransaction;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SnapshotUpdate;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.catalog.TableCommit;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.BaseTaskWriter;
import org.apache.iceberg.io.FileWriterFactory;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.io.SupportsPrefixOperations;
import org.apache.iceberg.io.WriteResult;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentialsProvider;

/**
 * Iceberg's Java library behind the protocol of ../clients/driver.py. A command is a name and one
 * JSON object, and its result is one JSON value. Every table has the columns `id` and `kind`.
 */
public class IcebergClient {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Schema EVENTS =
      new Schema(
          Types.NestedField.optional(1, "id", Types.LongType.get()),
          Types.NestedField.optional(2, "kind", Types.StringType.get()));

  private Catalog catalog;
  private HeldCommit held;

  public static void main(String[] unused) throws IOException {
    // Iceberg looks for Keys through this loader.
    Thread.currentThread().setContextClassLoader(IcebergClient.class.getClassLoader());
    var client = new IcebergClient();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      var words = line.split("\t");
      try {
        var result = client.run(words[0], JSON.readTree(words[1]));
        System.out.println("ok\t" + JSON.writeValueAsString(result));
      } catch (Exception | LinkageError error) {
        var cause = error instanceof ExecutionException ? error.getCause() : error;
        cause.printStackTrace();
        System.out.println("error\t" + cause.toString().replace('\n', ' '));
      }
    }
    System.exit(0);
  }

  private Object run(String command, JsonNode given) throws Exception {
    switch (command) {
      case "connect" -> catalog = CatalogUtil.buildIcebergCatalog("lake", textMap(given), null);
      case "close" -> ((AutoCloseable) catalog).close();
      case "create-namespace" ->
          ((SupportsNamespaces) catalog).createNamespace(Namespace.of(given.get("name").asText()));
      case "create" ->
          catalog.buildTable(name(given), EVENTS).withProperties(textMap(given.path("properties"))).create();
      case "hold" -> held = new HeldCommit(catalog.loadTable(name(given)), given);
      case "release" -> held.release();
      case "write-together" -> writeTogether(given);
      case "purge" -> purge(name(given));
      case "exists" -> {
        return catalog.tableExists(name(given));
      }
      default -> {
        return runOn(catalog.loadTable(name(given)), command, given);
      }
    }
    return null;
  }

  private static Object runOn(Table table, String command, JsonNode given) throws IOException {
    var branch = given.path("branch").asText("main");
    switch (command) {
      case "write" -> write(table, given);
      case "set-key" -> setKey(table, given.get("column").asText());
      case "create-branch" -> table.manageSnapshots().createBranch(branch).commit();
      case "replace-main" -> table.manageSnapshots().replaceBranch("main", branch).commit();
      case "remove-branch" -> table.manageSnapshots().removeBranch(branch).commit();
      case "delete-file" -> table.newDelete().toBranch(branch).deleteFile(given.get("path").asText()).commit();
      case "expire" -> table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).commit();
      case "rows" -> {
        return rows(table, branch, given);
      }
      case "files" -> {
        return files(table, given);
      }
      case "describe" -> {
        return Map.of(
            "refs", table.refs().keySet(),
            "scan", table.newScan().getClass().getSimpleName(),
            "io", table.io().properties());
      }
      default -> throw new IllegalArgumentException("no such command: " + command);
    }
    return null;
  }

  /** Commits `rows`, which replace those with the same key if the table has one, and `deleted`. */
  private static void write(Table table, JsonNode given) throws IOException {
    if (given.path("transaction").asBoolean()) {
      var transaction = table.newTransaction();
      commit(transaction.table(), writeFiles(table, given), given);
      transaction.commitTransaction();
    } else {
      commit(table, writeFiles(table, given), given);
    }
  }

  private static void commit(Table table, WriteResult files, JsonNode given) {
    SnapshotUpdate<?> update;
    if (files.deleteFiles().length > 0) {
      var delta = table.newRowDelta();
      Stream.of(files.dataFiles()).forEach(delta::addRows);
      Stream.of(files.deleteFiles()).forEach(delta::addDeletes);
      update = delta;
    } else {
      var append = given.path("fast").asBoolean() ? table.newFastAppend() : table.newAppend();
      Stream.of(files.dataFiles()).forEach(append::appendFile);
      update = append;
    }
    textMap(given.path("summary")).forEach(update::set);
    update.toBranch(given.path("branch").asText("main"));
    update.commit();
  }

  private static WriteResult writeFiles(Table table, JsonNode given) throws IOException {
    var key = TypeUtil.select(table.schema(), table.schema().identifierFieldIds());
    var writers = new GenericFileWriterFactory.Builder(table);
    if (!key.columns().isEmpty()) {
      writers.equalityDeleteRowSchema(key);
      writers.equalityFieldIds(key.columns().stream().mapToInt(Types.NestedField::fieldId).toArray());
    }
    var names =
        OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PARQUET).suffix(given.path("suffix").asText(null));
    var writer = new RowWriter(table, key, writers.build(), names.build());
    for (var row : given.path("rows")) {
      writer.write(record(table, row));
    }
    for (var row : given.path("deleted")) {
      writer.delete(record(table, row));
    }
    return writer.complete();
  }

  /** Appends to each of `writes` in one request. The optional write `rival` lands just before it. */
  private void writeTogether(JsonNode given) throws IOException {
    var commits = new ArrayList<TableCommit>();
    for (var write : given.get("writes")) {
      var table = catalog.loadTable(name(write));
      var staged = (BaseTransaction) table.newTransaction();
      commit(staged.table(), writeFiles(table, write), write);
      commits.add(TableCommit.create(name(write), staged.startMetadata(), staged.currentMetadata()));
    }
    if (given.has("rival")) {
      write(catalog.loadTable(name(given.get("rival"))), given.get("rival"));
    }
    ((RESTCatalog) catalog).commitTransaction(commits);
  }

  private static void setKey(Table table, String column) {
    table.updateSchema().allowIncompatibleChanges().requireColumn(column).setIdentifierFields(column).commit();
    table.replaceSortOrder().asc(column).commit();
  }

  /** Drops the table, then deletes whatever is left in its folder. */
  private void purge(TableIdentifier name) {
    var table = catalog.loadTable(name);
    catalog.dropTable(name, true);
    ((SupportsPrefixOperations) table.io()).deletePrefix(table.location());
  }

  private static List<List<Object>> rows(Table table, String branch, JsonNode given) throws IOException {
    var schema = table.schema();
    if (given.path("lineage").asBoolean()) {
      schema = MetadataColumns.schemaWithRowLineage(schema);
    }
    var scan = IcebergGenerics.read(table).project(schema).where(filter(given));
    if (given.has("snapshot")) {
      scan.useSnapshot(given.get("snapshot").asLong());
    } else if (!branch.equals("main")) {
      scan.useSnapshot(table.snapshot(branch).snapshotId());
    }
    var rows = new ArrayList<List<Object>>();
    try (var records = scan.build()) {
      for (var record : records) {
        rows.add(schema.columns().stream().map(column -> record.getField(column.name())).toList());
      }
    }
    return rows;
  }

  /** The data files that a scan plans, each with the kinds of delete file that apply to it. */
  private static Map<String, List<String>> files(Table table, JsonNode given) throws IOException {
    var files = new HashMap<String, List<String>>();
    try (var tasks = table.newScan().filter(filter(given)).planFiles()) {
      for (var task : tasks) {
        files.put(task.file().location(), task.deletes().stream().map(file -> file.content().name()).toList());
      }
    }
    return files;
  }

  private static Expression filter(JsonNode given) {
    return given.has("min_id")
        ? Expressions.greaterThanOrEqual("id", given.get("min_id").asLong())
        : Expressions.alwaysTrue();
  }

  private static Record record(Table table, JsonNode row) {
    return GenericRecord.create(table.schema()).copy("id", row.get(0).asLong(), "kind", row.get(1).asText());
  }

  private static TableIdentifier name(JsonNode given) {
    return TableIdentifier.parse(given.get("table").asText());
  }

  private static Map<String, String> textMap(JsonNode object) {
    return object.isMissingNode() ? Map.of() : JSON.convertValue(object, new TypeReference<>() {});
  }

  /**
   * A write that stops just before it sends its commit. Java reloads a table at the start of each
   * attempt, so an old table handle alone never loses a race.
   */
  private static class HeldCommit {
    private final CompletableFuture<Void> released = new CompletableFuture<>();
    private final FutureTask<Void> writing;

    HeldCommit(Table table, JsonNode given) throws Exception {
      var operations = ((BaseTable) table).operations();
      var arrived = new CompletableFuture<Void>();
      InvocationHandler gate =
          (proxy, method, arguments) -> {
            if (method.getName().equals("commit")) {
              arrived.complete(null);
              released.join();
            }
            try {
              return method.invoke(operations, arguments);
            } catch (InvocationTargetException error) {
              throw error.getCause();
            }
          };
      Class<?>[] interfaces = {TableOperations.class};
      var gated = (TableOperations) Proxy.newProxyInstance(getClass().getClassLoader(), interfaces, gate);
      writing =
          new FutureTask<>(
              () -> {
                try {
                  write(new BaseTable(gated, table.name()), given);
                  return null;
                } catch (Exception | LinkageError error) {
                  arrived.completeExceptionally(error);
                  throw error;
                }
              });
      new Thread(writing).start();
      arrived.get();
    }

    void release() throws Exception {
      released.complete(null);
      writing.get();
    }
  }

  /** An equality delete for each key, and a position delete for a key that comes twice. */
  private static class RowWriter extends BaseTaskWriter<Record> {
    private final Schema key;
    private final BaseEqualityDeltaWriter delta;
    private final RollingFileWriter plain;

    RowWriter(Table table, Schema key, FileWriterFactory<Record> writers, OutputFileFactory names) {
      super(table.spec(), FileFormat.PARQUET, writers, names, table.io(), Long.MAX_VALUE);
      this.key = key;
      this.delta = key.columns().isEmpty() ? null : new Delta(table.schema(), key);
      this.plain = delta == null ? new RollingFileWriter(null) {} : null;
    }

    @Override
    public void write(Record row) throws IOException {
      if (delta == null) {
        plain.write(row);
      } else {
        delete(row);
        delta.write(row);
      }
    }

    void delete(Record row) throws IOException {
      var keyOfRow = GenericRecord.create(key);
      key.columns().forEach(column -> keyOfRow.setField(column.name(), row.getField(column.name())));
      delta.deleteKey(keyOfRow);
    }

    @Override
    public void close() throws IOException {
      if (delta == null) {
        plain.close();
      } else {
        delta.close();
      }
    }

    private class Delta extends BaseEqualityDeltaWriter {
      Delta(Schema schema, Schema key) {
        super(null, schema, key);
      }

      @Override
      protected StructLike asStructLike(Record row) {
        return row;
      }

      @Override
      protected StructLike asStructLikeKey(Record key) {
        return key;
      }
    }
  }

  /** For `client.credentials-provider`: GlueCatalog has no properties for a key pair. */
  public record Keys(AwsCredentials resolveCredentials) implements AwsCredentialsProvider {
    public static Keys create(Map<String, String> properties) {
      return new Keys(AwsBasicCredentials.create(properties.get("access-key"), properties.get("secret-key")));
    }
  }
}
