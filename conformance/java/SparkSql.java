import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.stream.Collectors;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.spark.SparkCatalog;
import org.apache.spark.sql.SparkSession;

/**
 * Runs SQL in a Spark of its own, configured by system properties. ../clients/driver.py describes
 * the protocol; each row is a field of the reply, with commas between its values.
 *
 * <p>`purge TABLE` calls the Iceberg catalog behind Spark's directly. DROP TABLE ... PURGE passes it
 * purge=false, which AWS's library refuses before it sends a request.
 */
public class SparkSql {
  public static void main(String[] unused) throws IOException {
    var replies = System.out;
    System.setOut(System.err);
    var spark = SparkSession.builder().appName("conformance").getOrCreate();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String statement; (statement = input.readLine()) != null; ) {
      try {
        if (statement.startsWith("purge\t")) {
          var catalog = (SparkCatalog) spark.sessionState().catalogManager().currentCatalog();
          var table = TableIdentifier.parse(statement.split("\t")[1]);
          replies.println("ok\t" + catalog.icebergCatalog().dropTable(table, true));
          continue;
        }
        var rows = spark.sql(statement).collectAsList().stream();
        replies.println("ok" + rows.map(row -> "\t" + row.mkString(",")).collect(Collectors.joining()));
      } catch (Exception | LinkageError error) {
        error.printStackTrace();
        replies.println("error\t" + error.toString().replace('\n', ' '));
      }
    }
    System.exit(0);
  }
}
