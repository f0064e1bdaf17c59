import java.util.List;
import java.util.stream.Stream;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests;
import org.apache.iceberg.rest.RESTCompatibilityKitViewCatalogTests;
import org.junit.jupiter.api.AfterEach;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/**
 * Runs Apache Iceberg's REST compatibility kit against the catalog in the CATALOG_* variables.
 *
 * <p>The arguments are a suite and, optionally, the only methods to run. Each case gives one line
 * of tab-separated words: its name, its outcome and the cause.
 */
public class CompatibilityKit {
  private static final String BUCKET = "s3://" + System.getenv("CATALOG_WAREHOUSE");

  /** Sets the hooks of the catalog suite for which the kit has no setting. */
  public static class TablesOnS3 extends RESTCompatibilityKitCatalogTests {
    private String location;

    /** A replacement writes to its new location with keys that reach only the old table's folder. */
    @Override
    protected String baseTableLocation(TableIdentifier table) {
      if (location == null) {
        location =
            catalog().tableExists(table)
                ? catalog().loadTable(table).location() + "/moved"
                : BUCKET + "/tables/" + table;
      }
      return location;
    }

    /** The kit's own clean-up knows nothing of the nested namespaces that its cases leave. */
    @AfterEach
    public void dropNestedNamespaces() {
      var parent = Namespace.of("parent");
      if (catalog().namespaceExists(parent)) {
        catalog().listNamespaces(parent).forEach(catalog()::dropNamespace);
        catalog().dropNamespace(parent);
      }
    }

    @Override
    protected boolean supportsNestedNamespaces() {
      return true;
    }

    @Override
    protected boolean supportsNamesWithSlashes() {
      return true;
    }
  }

  public static class ViewsOnS3 extends RESTCompatibilityKitViewCatalogTests {
    @Override
    protected String viewLocation(String... folders) {
      return Stream.of(folders).reduce(BUCKET + "/views", (path, folder) -> path + "/" + folder);
    }
  }

  public static void main(String[] arguments) {
    Class<?> suite =
        switch (arguments[0]) {
          case "tables" -> RESTCompatibilityKitCatalogTests.class;
          case "views" -> RESTCompatibilityKitViewCatalogTests.class;
          case "tables-on-s3" -> TablesOnS3.class;
          case "views-on-s3" -> ViewsOnS3.class;
          default -> throw new IllegalArgumentException("no such suite: " + arguments[0]);
        };
    var only = List.of(arguments).subList(1, arguments.length);
    PostDiscoveryFilter chosen =
        test ->
            FilterResult.includedIf(
                only.isEmpty()
                    || !(test.getSource().orElse(null) instanceof MethodSource method)
                    || only.contains(method.getMethodName()));
    var request =
        LauncherDiscoveryRequestBuilder.request()
            .selectors(DiscoverySelectors.selectClass(suite))
            .filters(chosen)
            // Otherwise the kit starts a server of its own.
            .configurationParameter("rck.local", "false")
            .build();
    LauncherFactory.create().execute(request, new Reporter());
    System.exit(0);
  }

  private static class Reporter implements TestExecutionListener {
    @Override
    public void executionSkipped(TestIdentifier test, String reason) {
      report(test, "DISABLED", reason);
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
      if (test.isTest() || result.getThrowable().isPresent()) {
        report(test, result.getStatus().name(), result.getThrowable().map(Reporter::describe).orElse(""));
      }
    }

    private static String describe(Throwable error) {
      var place = Stream.of(error.getStackTrace()).filter(frame -> frame.getClassName().endsWith("Tests"));
      return error + place.findFirst().map(frame -> " at " + frame).orElse("");
    }

    private static void report(TestIdentifier test, String outcome, String cause) {
      var name = test.getLegacyReportingName().replaceFirst("\\(.*\\)", "");
      System.out.println(String.join("\t", name, outcome, cause.replaceAll("\\s+", " ")));
    }
  }
}
