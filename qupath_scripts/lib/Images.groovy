// Opening a slide as mdss does, and finding its cells. The scripts one folder up load this file.

import ch.qos.logback.classic.Level
import ch.qos.logback.core.read.ListAppender
import groovy.transform.Field
import org.slf4j.LoggerFactory
import qupath.lib.classifiers.object.ObjectClassifiers
import qupath.lib.color.ColorDeconvolutionStains
import qupath.lib.color.StainVector
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServerMetadata
import qupath.lib.images.servers.ImageServers
import qupath.lib.images.servers.openslide.OpenslideServerBuilder
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathObjects
import qupath.lib.scripting.QP

@Field static final int SETTINGS_FORMAT = 1
@Field static final String PLUGIN = 'qupath.imagej.detect.cells.WatershedCellDetection'

/** The settings that mdss wrote. */
Map readSettings(File file) {
    if (!file.isFile())
        throw new IOException("${file} is missing; `mdss overlay` writes it")
    def settings = GsonTools.getInstance().fromJson(file.getText('UTF-8'), Map)
    if (settings.format != SETTINGS_FORMAT)
        throw new IOException("${file} was written for another version of these scripts")
    return settings
}

/** What the settings say about an image of the open project; empty if mdss has not seen it. */
Map knownImage(Map settings, entry) {
    return settings.images[entry?.getID()] ?: [:]
}

/** The image that mdss reads from this file, with the same origin and pixel size. */
ImageData open(Map image) {
    def uri = new File(image.path).toURI()
    // Called directly, OpenSlide crops to the scanned area whatever the user's preferences say.
    def server = image.openslide ? new OpenslideServerBuilder().buildServer(uri) :
        ImageServers.buildServer(uri, (image.series == null ? [] :
            ['--classname', 'BioFormatsServerBuilder', '--series', image.series as int]) as String[])
    if (server == null)
        throw new IOException('QuPath cannot open the slide')
    if (server.width != image.width || server.height != image.height)
        throw new IOException("QuPath reads ${server.width} x ${server.height} pixels where mdss " +
            "reads ${image.width as int} x ${image.height as int}")
    server.metadata = new ImageServerMetadata.Builder(server.metadata)
        .pixelSizeMicrons(image.mpp, image.mpp).build()
    return new ImageData(server, ImageData.ImageType.BRIGHTFIELD_H_E)
}

/** New cells inside a ROI. They are found in a scratch hierarchy, so the user's is not touched. */
List detect(server, roi, Map settings, Map image) {
    // Bio-Formats reports exactly 1 um for some files that record no size.
    def size = server.pixelCalibration
    if (!size.hasPixelSizeMicrons() || (size.averagedPixelSizeMicrons == 1 && image.mpp != 1))
        throw new IllegalStateException('The image has no pixel size; set it in the Image tab')
    def scratch = new ImageData(server, ImageData.ImageType.BRIGHTFIELD_H_E)
    scratch.colorDeconvolutionStains = stains(settings.stains)
    def parent = PathObjects.createAnnotationObject(roi)
    scratch.hierarchy.addObject(parent)
    scratch.hierarchy.selectionModel.setSelectedObject(parent)
    def parameters = GsonTools.getInstance().toJson(settings.plugin + (image.plugin ?: [:]))
    failOnLoggedError('Cell detection') { QP.runPlugin(PLUGIN, scratch, parameters) }
    return new ArrayList(scratch.hierarchy.detectionObjects)
}

ColorDeconvolutionStains stains(Map given) {
    def (red, green, blue) = given.background
    return new ColorDeconvolutionStains('H&E',
        StainVector.createStainVector('Hematoxylin', *given.hematoxylin),
        StainVector.createStainVector('Eosin', *given.eosin), red, green, blue)
}

void classify(ImageData imageData, List cells, File file) {
    QP.getCoreClasses()  // registers the readers of classifiers
    def classifier = ObjectClassifiers.readClassifier(file.toPath())
    // One cell may lack a measurement, such as its cytoplasm's. If all do, the labels are noise.
    def missing = classifier.getMissingFeatures(imageData, cells).findAll { it.value == cells.size() }
    if (missing)
        throw new IllegalStateException("The classifier ${file.name} needs measurements that " +
            "the cells lack: ${missing.keySet().take(5).join(', ')}")
    failOnLoggedError('Classification') { classifier.classifyObjects(imageData, cells, true); true }
}

/** QuPath logs a failed tile or a refused parameter, and goes on as if all were well. */
def failOnLoggedError(String step, Closure work) {
    def logger = LoggerFactory.getLogger('qupath')
    def heard = new ListAppender()
    heard.start()
    logger.addAppender(heard)
    def result
    try {
        result = work()
    } finally {
        logger.detachAppender(heard)
    }
    def fault = heard.list.find {
        it.level == Level.ERROR || it.message?.startsWith('Unable to set parameter')
    }
    if (fault || !result) {
        def causes = [fault?.formattedMessage, fault?.throwableProxy?.message].findAll()
        throw new IllegalStateException("${step} failed: ${causes.join(': ') ?: 'see the log'}")
    }
    return result
}

return this
